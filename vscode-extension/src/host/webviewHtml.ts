import { randomUUID } from "node:crypto";
import * as vscode from "vscode";

/** Returns the webview's HTML document, with its content security policy. */
export function renderWebviewHtml(webview: vscode.Webview, dist: vscode.Uri): string {
  const nonce = randomUUID();
  const getUrl = (name: string) => webview.asWebviewUri(vscode.Uri.joinPath(dist, name)).toString();
  const policy = [
    "default-src 'none'",
    `script-src 'nonce-${nonce}'`,
    `style-src ${webview.cspSource}`,
    `font-src ${webview.cspSource}`,
    "img-src data:",
    "base-uri 'none'",
    "form-action 'none'",
  ];
  return `<!doctype html><html lang="en"><head><meta charset="utf-8"><title>Gemini</title>
    <meta http-equiv="Content-Security-Policy" content="${policy.join("; ")}">
    <link rel="stylesheet" href="${getUrl("webview.css")}"></head>
    <body><script nonce="${nonce}" src="${getUrl("webview.js")}"></script></body></html>`;
}
