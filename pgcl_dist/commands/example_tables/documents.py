"""A help desk's tickets, which refer to each other. One in five says nothing of its topic."""

import numpy as np

from pgcl_dist.tables.output import Chunk

NUM_TICKETS, REFERENCES_EACH, SAME_TOPIC, VAGUE = 300, 3, 0.8, 0.2
TOPICS = {
    "billing": (
        "payments, invoices and refunds",
        "my card was charged twice/the receipt shows the wrong tax/I want my money back/the price went up",
    ),
    "delivery": (
        "shipping and lost parcels",
        "the courier never came/the box went to a neighbour/tracking has not moved/my order is a week late",
    ),
    "access": (
        "logging in to an account",
        "I forgot my password/the sign-in code never arrives/my profile is locked/it rejects my username",
    ),
}
OPENINGS = ["Hello,", "Good morning,", "Once more:", "Sorry to bother you, but", "As of today", "Dear team,"]
ENDINGS = ["Please help.", "What can I do?", "Thank you.", "This is urgent.", "Call me back.", "Any news?"]
VAGUE_TEXT = "the same thing has happened to me"


def tables() -> dict[str, Chunk]:
    generator, numbers = np.random.default_rng(0), np.arange(NUM_TICKETS)
    ids, topics = (
        np.array([f"T{1000 + number}" for number in numbers]),
        generator.choice(list(TOPICS), NUM_TICKETS),
    )
    complaints = (
        VAGUE_TEXT if generator.random() < VAGUE else generator.choice(TOPICS[topic][1].split("/"))
        for topic in topics
    )
    texts = [f"{generator.choice(OPENINGS)} {text}. {generator.choice(ENDINGS)}" for text in complaints]
    sources = numbers.repeat(REFERENCES_EACH)
    targets = [
        generator.choice(numbers[topics == own] if generator.random() < SAME_TOPIC else numbers)
        for own in topics[sources]
    ]
    return {
        "tickets.csv": {"id": ids, "text": texts},
        "references.csv": {"source": ids[sources], "target": ids[targets]},
        "classes.csv": {"label": list(TOPICS), "description": [text for text, _ in TOPICS.values()]},
        "answers.csv": {"id": ids, "label": topics},
    }
