import { postToHost } from "./host";

const MAX_IMAGE_MB = 20;

export function attachPastedImages(event: ClipboardEvent): void {
  for (const file of event.clipboardData?.files ?? []) {
    if (!file.type.startsWith("image/")) continue;
    event.preventDefault();
    if (file.size > MAX_IMAGE_MB * 2 ** 20) {
      postToHost("showError", `${file.name} is larger than ${MAX_IMAGE_MB} MB.`);
      continue;
    }
    const reader = new FileReader();
    reader.onload = () => {
      const data = (reader.result as string).split(",")[1] ?? "";
      postToHost("addAttachment", {
        label: file.name,
        icon: "file-media",
        block: { type: "image", mimeType: file.type, data },
      });
    };
    reader.readAsDataURL(file);
  }
}
