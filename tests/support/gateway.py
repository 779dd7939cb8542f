"""A running gateway, with the official client."""

import subprocess
from contextlib import contextmanager

import openai

from tests.support.environment import merge_dicts
from tests.support.programs import BROKER

TOKEN = "the-gateway-token-1"


class Gateway:
    def __init__(self, process):
        self.process = process
        self.url = process.stdout.readline().split()[-1]
        self.client = openai.OpenAI(base_url=self.url, api_key=TOKEN, max_retries=0, timeout=90)
        self.model = self.client.models.list().data[-1].id

    def respond(self, input, **params):
        return self.client.responses.create(**{"model": self.model, "input": input, **params})

    def complete(self, *messages, **params):
        return self.client.chat.completions.create(model=self.model, messages=messages, **params)


@contextmanager
def running_gateway(environment, *args, env=None):
    env = merge_dicts(environment.env, {"GEMINI_BROKER_GATEWAY_TOKEN": TOKEN, **(env or {})})
    command = [BROKER, "gateway", "--port=0", *args]
    with subprocess.Popen(
        command, env=env, cwd=environment.project, stdout=subprocess.PIPE, text=True
    ) as process:
        try:
            gateway = Gateway(process)
            with gateway.client:
                yield gateway
        finally:
            process.terminate()
    assert process.returncode == 0
    assert not list(environment.data.glob("gateway/*"))
