"""The source of time for timeouts, which tests replace."""

import anyio


class Clock:
    def get_time(self) -> float:
        """Returns monotonic seconds."""
        return anyio.current_time()

    def move_on_after(self, seconds: float, *, shield: bool = False) -> anyio.CancelScope:
        return anyio.move_on_after(seconds, shield=shield)

    async def sleep(self, seconds: float) -> None:
        with self.move_on_after(seconds):
            await anyio.sleep_forever()
