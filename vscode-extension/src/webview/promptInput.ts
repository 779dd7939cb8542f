export function getPromptInput(): HTMLTextAreaElement | null {
  return document.querySelector(".composer textarea");
}

/** Returns whether the input is focused and empty, so that a card may take the focus. */
export function isPromptInputIdle(): boolean {
  const input = getPromptInput();
  return document.hasFocus() && document.activeElement === input && !input?.value;
}
