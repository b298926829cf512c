"""A refund that a person approves. Run it beside `tenure dev`, and then start_refund.py."""

from tenure import Context, Worker


class Shop:
    """Stands in for a service of yours."""

    def order(self, order_id: str) -> dict[str, str]:
        return {"id": order_id, "customer": "customer 17"}

    def refund(self, order_id: str, amount: float) -> str:
        print(f"refunding {amount} for order {order_id}", flush=True)
        return "refunded"


shop = Shop()
worker = Worker()


@worker.handler(mcp=True)
def refund(ctx: Context, order_id: str, amount: float) -> dict[str, str]:
    """Refund an order once a person approves."""
    order = ctx.step("load", lambda: shop.order(order_id))
    answer = ctx.ask("approve", f"Refund {amount} to {order['customer']}?", {"approved": bool})
    if not (answer and answer["approved"]):
        return {"status": "declined"}
    return {"status": ctx.step("pay", lambda: shop.refund(order_id, amount))}


worker.run()
