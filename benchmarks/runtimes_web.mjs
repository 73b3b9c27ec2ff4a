// Runs an ONNX file in onnxruntime-web for runtimes.py: node runtimes_web.mjs FILE.onnx
// Each line in is {path, type, dims}, of a file that holds the image. Each line out is the outputs and a time.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { createInterface } from "node:readline";

const ort = createRequire(import.meta.url)("onnxruntime-web"); // unlike import, it looks in NODE_PATH
ort.env.wasm.numThreads = 1;
const session = await ort.InferenceSession.create(readFileSync(process.argv[2]));
for await (const line of createInterface({ input: process.stdin })) {
  const { path, type, dims } = JSON.parse(line);
  const bytes = new Uint8Array(readFileSync(path));
  const image = new ort.Tensor(type, type === "uint8" ? bytes : new Float32Array(bytes.buffer), dims);
  const start = process.cpuUsage();
  const { boxes, scores, labels } = await session.run({ image });
  const { user, system } = process.cpuUsage(start);
  const outputs = [boxes, scores, labels].map((tensor) => Array.from(tensor.data, Number));
  console.log(JSON.stringify({ outputs, seconds: (user + system) / 1e6 }));
}
