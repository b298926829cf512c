// A refund that a person approves. Run it beside `tenure dev`, and then start-refund.ts.
import { Worker } from "tenure";

/** Stands in for a service of yours. */
const shop = {
  async order(id: string) {
    return { id, customer: "customer 17" };
  },
  async refund(id: string, amount: number) {
    console.log(`refunding ${amount} for order ${id}`);
    return "refunded";
  },
};

const inputSchema = {
  type: "object",
  properties: { order_id: { type: "string" }, amount: { type: "number" } },
  required: ["order_id", "amount"],
};
const approval = { type: "object", properties: { approved: { type: "boolean" } }, required: ["approved"] };

const worker = new Worker();

worker.handler<{ order_id: string; amount: number }>(
  "refund",
  { description: "Refund an order once a person approves.", mcp: true, inputSchema },
  async (ctx, { order_id, amount }) => {
    const order = await ctx.step("load", () => shop.order(order_id));
    const answer = await ctx.ask<{ approved: boolean }>("approve", `Refund ${amount} to ${order.customer}?`, approval);
    if (!answer?.approved) return { status: "declined" };
    return { status: await ctx.step("pay", () => shop.refund(order_id, amount)) };
  },
);

await worker.run();
