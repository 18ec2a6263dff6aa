"""Accuracy on arxiv2023 from the categories' names alone, and with a few labels beside them.

python -m benchmarks.described_classes ENCODER STORE [--draws 20]

`python -m benchmarks.text_model` leaves both, as `run` and `both`. Labels and scored papers lie outside the
search pool.
"""

import argparse
from collections import defaultdict

import numpy as np
from sklearn.metrics import balanced_accuracy_score

from benchmarks.labelling import mean_and_error
from pgcl_dist.tables.label_tables import LabelRows
from pgcl_dist.workflows.opening import open_pipeline

# As arXiv names them.
NAMES = {
    "AI": "Artificial Intelligence",
    "AR": "Hardware Architecture",
    "CC": "Computational Complexity",
    "CE": "Computational Engineering, Finance, and Science",
    "CG": "Computational Geometry",
    "CL": "Computation and Language",
    "CR": "Cryptography and Security",
    "CV": "Computer Vision and Pattern Recognition",
    "CY": "Computers and Society",
    "DB": "Databases",
    "DC": "Distributed, Parallel, and Cluster Computing",
    "DL": "Digital Libraries",
    "DM": "Discrete Mathematics",
    "DS": "Data Structures and Algorithms",
    "ET": "Emerging Technologies",
    "FL": "Formal Languages and Automata Theory",
    "GR": "Graphics",
    "GT": "Computer Science and Game Theory",
    "HC": "Human-Computer Interaction",
    "IR": "Information Retrieval",
    "IT": "Information Theory",
    "LG": "Machine Learning",
    "LO": "Logic in Computer Science",
    "MA": "Multiagent Systems",
    "MM": "Multimedia",
    "MS": "Mathematical Software",
    "NA": "Numerical Analysis",
    "NE": "Neural and Evolutionary Computing",
    "NI": "Networking and Internet Architecture",
    "OH": "Other Computer Science",
    "OS": "Operating Systems",
    "PF": "Performance",
    "PL": "Programming Languages",
    "RO": "Robotics",
    "SC": "Symbolic Computation",
    "SD": "Sound",
    "SE": "Software Engineering",
    "SI": "Social and Information Networks",
    "SY": "Systems and Control",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("encoder")
    parser.add_argument("store")
    parser.add_argument("--draws", type=int, default=20)
    arguments = parser.parse_args()
    _, pipeline = open_pipeline(arguments.encoder, [], {"data": arguments.store})
    truth, names = np.array(pipeline.task.labels.y), pipeline.task.labels.class_names
    texts, rows = [NAMES[name.removeprefix("cs.")] for name in names], pipeline.task.test_split().scored
    figures = defaultdict(list)

    def score(name: str, given: np.ndarray, is_described: bool) -> None:
        classes = np.arange(len(names)) if is_described else np.unique(truth[given])
        labels = LabelRows(
            given, classes.searchsorted(truth[given]), [names[i] for i in classes], given[:0], 0
        )
        test = np.setdiff1d(rows, given)
        found = classes[pipeline.predict(pipeline.fit(labels, texts if is_described else ()), test).classes]
        figures[name].append(
            [100 * np.mean(found == truth[test]), 100 * balanced_accuracy_score(truth[test], found)]
        )

    score("no label", rows[:0], True)
    print("no label: accuracy {:.1f}, balanced {:.1f}".format(*figures.pop("no label")[0]), flush=True)
    for draw in range(arguments.draws):
        shuffled = np.random.default_rng(draw).permutation(rows)
        one_each = shuffled[np.unique(truth[shuffled], return_index=True)[1]]
        for name, given in {"one label a class": one_each, "40 random labels": shuffled[:40]}.items():
            score(name, np.sort(given), False)
            score(f"{name} and the names", np.sort(given), True)
    for name, values in figures.items():
        print("{}: accuracy {}, balanced {}".format(name, *map(mean_and_error, np.transpose(values))))


if __name__ == "__main__":
    main()
