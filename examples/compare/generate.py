"""Write old.csv and new.csv. No model ran: every answer is drawn at random."""

import csv
import random
from pathlib import Path

draw = random.Random(1)
sums = [(draw.randint(12, 99), draw.choice("+*"), draw.randint(12, 99)) for _ in range(80)]
for name, accuracy, cost in [("old", 0.6, 0.002), ("new", 0.85, 0.003)]:
    with (Path(__file__).parent / f"{name}.csv").open("w", newline="") as file:
        rows = csv.writer(file, lineterminator="\n")
        rows.writerow(["id", "topic", "input", "output", "passed", "cost"])
        for number, (a, sign, b) in enumerate(sums, 1):
            topic, right = ("sums", a + b) if sign == "+" else ("products", a * b)
            answer = right if draw.random() < accuracy else right + draw.choice([-10, 1, 10])
            price = f"{cost * draw.uniform(0.8, 1.2):.4f}"
            rows.writerow([f"q{number}", topic, f"What is {a} {sign} {b}?", answer, answer == right, price])
