"""Prints samples.jsonl: 128 one-line messages, each with an order number to pick out."""

import json
import random

MESSAGES = [
    "Order {order} arrived with a broken {item}.",
    "Where is my {item}? It is order {order}.",
    "Please cancel order {order}, I found the {item} elsewhere.",
    "I was charged twice for the {item} in order {order}.",
    "Can I still add a {item} to order {order}?",
]
ITEMS = ["lamp", "kettle", "chair", "mirror", "clock", "vase", "toaster", "desk"]

draw = random.Random(0)
for order in draw.sample(range(100, 1000), 128):
    message = draw.choice(MESSAGES).format(order=order, item=draw.choice(ITEMS))
    print(json.dumps({"input": message, "expected": str(order)}))
