// What the servers on both versions of the SDK share. Tools are named as in go-sdk's conformance server.
import { setTimeout as sleep } from "node:timers/promises";

export const info = { name: "toolgate-peer", version: "1" };
export const form = { message: "Who are you?", requestedSchema: { type: "object", properties: { name: { type: "string" } } } };
export const prompt = { messages: [{ role: "user", content: { type: "text", text: "Say something." } }], maxTokens: 10 };
export const text = (value) => ({ content: [{ type: "text", text: JSON.stringify(value) }] });

export function addPlainTools(server) {
  for (const name of ["test_simple_text", "test_image_content", "test_audio_content"]) {
    server.registerTool(name, {}, () => text("a simple text response"));
  }
}

export async function reportProgress(notify, progressToken) {
  for (const progress of [0, 50, 100]) {
    await notify({ method: "notifications/progress", params: { progressToken, progress, total: 100 } });
    await sleep(50);
  }
  return text("done");
}
