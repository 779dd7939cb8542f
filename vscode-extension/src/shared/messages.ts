// The messages between the extension host and the webview.
import type * as acp from "@agentclientprotocol/sdk";
import type { Agent } from "./agents";
import type { ChangeTarget, ReviewAction, TurnChanges } from "./changes";
import type { ChatEvent, Transcript } from "./transcript";

/** A file link is resolved when the prompt is sent, so that unsaved text is current. */
export interface Attachment {
  label: string;
  icon: string;
  block: acp.ContentBlock;
}

export interface PermissionRequest {
  id: string;
  toolCall: acp.ToolCallUpdate;
  options: acp.PermissionOption[];
  /** Whether the reason for a rejection reaches the model. */
  acceptsReason?: boolean;
}

export interface Question {
  id: string;
  message: string;
  schema: acp.ElicitationSchema;
}

export type RecoveryAction =
  | "retry"
  | "setApiKey"
  | "signIn"
  | "installPython"
  | "installNode"
  | "setPath"
  | "openFolder"
  | "fork";

export interface ErrorHint {
  /** A few words for the status bar. */
  summary: string;
  message: string;
  /** A program's output, collapsed by default. */
  details?: string;
  actions: RecoveryAction[];
}

export type WorktreeAction = "review" | "apply" | "remove";

export type ChatStatus = "connecting" | "idle" | "working" | "waiting" | "error";

export interface ChatState {
  agent: Agent;
  cwd?: string;
  /** The name of the directory that the next prompt runs in, if the workspace has other roots. */
  rootName?: string;
  worktreeName?: string;
  status: ChatStatus;
  options: acp.SessionConfigOption[];
  commands: acp.AvailableCommand[];
  usage?: { used: number; size: number };
  queuedPrompts: { id: string; text: string }[];
  permissionRequests: PermissionRequest[];
  questions: Question[];
  changesByTurn: Record<string, TurnChanges>;
  attachments: Attachment[];
  errorHint?: ErrorHint;
}

export interface ViewState extends ChatState {
  tabs: { key: string; title: string; status: ChatStatus; isActive: boolean }[];
  promptHistory: string[];
  progress?: string;
}

export type WebviewMessage =
  | { type: "reset"; chatKey: string; transcript: Transcript }
  | { type: "events"; events: ChatEvent[] }
  | { type: "state"; state: ViewState }
  | { type: "draft"; text: string }
  | { type: "suggestions"; query: string; attachments: Attachment[] }
  | { type: "focus" };

export interface HostCommands {
  ready: [];
  setDraft: [text: string];
  sendPrompt: [text: string];
  steerTurn: [text: string];
  retryLastTurn: [];
  cancelTurn: [];
  cancelToolCall: [toolCallId: string];
  editQueuedPrompt: [id: string];
  removeQueuedPrompt: [id: string];
  steerWithQueuedPrompt: [id: string];
  setConfigOption: [configId: string, value: string];
  respondToPermission: [requestId: string, optionId: string, reason?: string];
  respondToQuestion: [requestId: string, response: acp.CreateElicitationResponse];
  findMentions: [query: string];
  addAttachment: [attachment: Attachment];
  removeAttachment: [index: number];
  selectChat: [key: string];
  closeChat: [key: string];
  runRecoveryAction: [action: RecoveryAction];
  showError: [message: string];
  copyText: [text: string];
  insertText: [text: string];
  openFile: [pathOrUri: string, line?: number];
  showDiff: [diff: acp.Diff];
  loadChanges: [turnId: string];
  showReview: [target: ChangeTarget];
  applyReviewAction: [action: ReviewAction, target: ChangeTarget];
  editPrompt: [turnId: string, text: string];
  rewindToTurn: [turnId: string];
  forkFromTurn: [turnId: string];
  runWorktreeAction: [action: WorktreeAction];
}

export const AUTH_REQUIRED_CODE = -32000;
