// Finds the broker's executable, or installs the bundled wheel into a private environment.
import { execFile } from "node:child_process";
import * as fs from "node:fs/promises";
import { homedir } from "node:os";
import * as path from "node:path";
import { promisify } from "node:util";
import * as vscode from "vscode";
import which from "which";
import { createInstallError, SetupError } from "./errorHints";

const execFileAsync = promisify(execFile);
const PYTHON_COMMANDS = ["python3", "python", "py", "python3.15"];
const SCRIPTS_DIRECTORY = process.platform === "win32" ? "Scripts" : "bin";
const INSTALL_TIMEOUT_MS = 600_000;

export async function findBrokerExecutable(
  context: vscode.ExtensionContext,
  reportProgress: (progress: string) => void,
): Promise<string> {
  const configured = vscode.workspace.getConfiguration("geminiBroker").get("path", "").trim();
  if (configured) {
    const executablePath = await findExecutable(configured.replace(/^~(?=[/\\])/, homedir()));
    if (executablePath) return executablePath;
    const message = `The setting geminiBroker.path is ${configured}, which is not an executable.`;
    throw new SetupError({ summary: "broker not found", message, actions: ["setPath"] });
  }
  return (await findExecutable("gemini-broker")) ?? ensurePrivateInstall(context, reportProgress);
}

function findExecutable(command: string): Promise<string | null> {
  return which(command, { nothrow: true });
}

async function ensurePrivateInstall(
  context: vscode.ExtensionContext,
  reportProgress: (progress: string) => void,
): Promise<string> {
  const dist = context.asAbsolutePath("dist");
  const wheel = (await fs.readdir(dist)).find((name) => name.endsWith(".whl")) ?? "";
  const storageDirectory = context.globalStorageUri.fsPath;
  // Written last, so that a failed or concurrent installation is never used.
  const markerFile = path.join(storageDirectory, `${wheel}.path`);
  const installed = await fs.readFile(markerFile, "utf8").catch(() => "");
  if (installed && (await exitsSuccessfully(installed, ["--version"]))) return installed;

  const python = await findPython();
  await fs.mkdir(storageDirectory, { recursive: true });
  const environment = await fs.mkdtemp(path.join(storageDirectory, "environment-"));
  const options = { cwd: storageDirectory, timeout: INSTALL_TIMEOUT_MS };
  try {
    reportProgress("Creating a private Python environment…");
    await execFileAsync(python, ["-m", "venv", environment], options);
    reportProgress("Installing the broker…");
    const pip = ["-m", "pip", "install", "--quiet", "--disable-pip-version-check"];
    await execFileAsync(
      path.join(environment, SCRIPTS_DIRECTORY, "python"),
      [...pip, path.join(dist, wheel)],
      options,
    );
  } catch (error) {
    await fs.rm(environment, { recursive: true, force: true });
    throw createInstallError(error);
  }
  const command = await which(path.join(environment, SCRIPTS_DIRECTORY, "gemini-broker"));
  await fs.writeFile(markerFile, command);
  return command;
}

async function findPython(): Promise<string> {
  const versionCheckArgs = ["-I", "-c", "import sys; sys.exit(sys.version_info < (3, 15))"];
  for (const name of PYTHON_COMMANDS) {
    const python = await findExecutable(name);
    if (python && (await exitsSuccessfully(python, versionCheckArgs))) return python;
  }
  throw new SetupError({
    summary: "Python not found",
    message: "Gemini Broker needs Python 3.15 or newer on PATH.",
    actions: ["installPython", "retry"],
  });
}

function exitsSuccessfully(command: string, args: string[]): Promise<boolean> {
  return execFileAsync(command, args, { timeout: 20_000 }).then(
    () => true,
    () => false,
  );
}
