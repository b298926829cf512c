// The tools of support.ts. They stand in for a service of yours, and know nothing of Tenure.
import { tool } from "ai";
import { z } from "zod";

const orders = new Map([
  ["A-1", { item: "a kettle", status: "on its way" }],
  ["A-2", { item: "a teapot", status: "delivered" }],
]);

function find(id: string) {
  const order = orders.get(id);
  if (!order) throw new Error(`no order ${id}`);
  return { order_id: id, ...order };
}

const inputSchema = z.object({ order_id: z.string() });

export const tools = {
  look_up_order: tool({
    description: "Give an order's item and status.",
    inputSchema,
    execute({ order_id }) {
      console.log(`shop: look_up_order ${order_id}`);
      return find(order_id);
    },
  }),
  refund: tool({
    description: "Refund an order in full.",
    inputSchema,
    execute({ order_id }) {
      console.log(`shop: refund ${order_id}`);
      return { ...find(order_id), status: "refunded" };
    },
  }),
};
