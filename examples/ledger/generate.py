"""Print generated-results.csv. No model ran: every number is drawn at random."""

import random

draw = random.Random(1)
print("case_id,baseline_utility,candidate_utility,candidate_cost_units,candidate_latency_ms")
for ticket in range(1, 301):
    # The candidate wins 20% of the cases and loses 7%. Both are right in 63%.
    baseline, candidate = draw.choices([(0, 1), (1, 0), (1, 1), (0, 0)], [20, 7, 63, 10])[0]
    cost, latency = draw.lognormvariate(-5.5, 0.3), draw.lognormvariate(7, 0.35)
    print(f"ticket-{ticket:03},{baseline},{candidate},{cost:.4f},{latency:.0f}")
