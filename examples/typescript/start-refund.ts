// Starts a refund, approves it and prints its result.
import { Client } from "tenure";

const client = new Client();
const run = await client.startRun({ handler: "refund", input: { order_id: "A-1", amount: 12.5 } });

for (const wait of (await client.waitForRun(run.id, { until: "question" })).waiting) {
  console.log(wait.question?.message);
  await client.answerQuestion(run.id, { question_id: wait.key, action: "accept", payload: { approved: true } });
}

console.log((await client.waitForResult<{ status: string }>(run.id)).status);
