"""The tools of support.py, which stand in for a service of yours."""

ORDERS = {"A-1": "was shipped on Monday", "A-2": "is being packed"}


def look_up_order(order_id: str) -> str:
    """Say where an order is."""
    print(f"shop: look_up_order {order_id}\n", end="", flush=True)
    return f"Order {order_id} {_state(order_id)}."


def refund(order_id: str) -> str:
    """Refund an order in full."""
    print(f"shop: refund {order_id}\n", end="", flush=True)
    _state(order_id)
    return f"Order {order_id} is refunded."


def _state(order_id: str) -> str:
    if order_id not in ORDERS:
        raise LookupError(f"no order {order_id}")
    return ORDERS[order_id]
