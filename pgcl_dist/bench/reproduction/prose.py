"""The fixed text of the results page. Every figure on the page comes from elsewhere."""

from pgcl_dist.bench.baselines.catalog import HEADS_BY_KIND
from pgcl_dist.bench.baselines.heads import DECODERS
from pgcl_dist.bench.baselines.scoring import SEARCH_TASKS, SUPERVISED_SEARCH_TASKS
from pgcl_dist.evaluation.episodes import POOL_PER_CLASS, POOL_PERCENT

READING = """\
Figures are percentages, with their standard error over tasks and pre-training seeds. Every measured row
meets the very same tasks. In the tables below, the best measured figure of a column is bold.

- **Our default** is the headline: one config for each kind of task, with no tuning per dataset. It was
  developed on the label pools of the paper's datasets and of ten real graphs.
- **Our paper head** is the dataset's config under `paper/`: the paper's loss and prompt, with none of our
  additions. **Our tuned recipe** is any other config of the dataset.
- *Quoted* rows are copied from the paper (arXiv 2310.10362). They come from other tasks under another
  protocol, and were not run here.
- † marks a **transductive** head, which moves its prototypes toward the unlabelled instances, test instances
  among them. It reads no test label. Every row may use the whole graph's features and edges without labels;
  for links, its training edges only."""

LOSSES = """\
Each place where another row is ahead of our default. The gaps are ours less the best such row, with the
standard error of the difference on the same tasks: a gap within two of them is a tie."""

ABLATION = """\
Our default with one part taken away, less the whole default, on the same tasks and the first seed. A negative
figure means that the part helps. A view is left out of `prompt.views`."""

SHOTS = """\
Settings stay as they are, but for Smoothed PCA, which is searched again. Validation shots stay as in the
tables, or fall to the number of training shots. A class with too few members is left out, so a small graph's
tasks may have fewer classes at 10 shots."""

PARAMETERS = "What each task tunes, as in the paper's Table 5. Rows that are not listed tune nothing."

LABELS = f"""\
Any recipes and the baselines were each searched on one fixed pool of labels: at most {POOL_PER_CLASS} a
class, and at most {POOL_PERCENT}% of it. That is more labels than one task has, so the tuned rows are not
few-shot in the sense that the default is. The reported tasks draw their shots and test sets from outside the
pool. Link settings are searched within each split, on its validation edges."""

BASELINES = f"""\
Each baseline has one seed, and picks its settings by accuracy on tasks inside the pool:
{SUPERVISED_SEARCH_TASKS} tasks for those fitted on labels alone, and {SEARCH_TASKS} for frozen embeddings.

- The supervised networks are trained afresh on each task's shots and stopped by its validation shots. They
  are PyG's, but for H2GCN, which has one round of aggregation.
- Label propagation and logistic regression read the training shots. The latter's columns are the SVD of the
  features, its mean over one and two hops, the SVD of the edges, and the log degree.
- The other baselines give frozen embeddings, and the search also picks their head.
  For nodes: {", ".join(HEADS_BY_KIND["node"])}.
  For graphs: {", ".join(HEADS_BY_KIND["graph"])}.
  GraphPrompt and GPPT may also pick their own prompts. The refined head is the transductive one; the paper's
  baselines did not have it.
- For links the search picks the decoder ({", ".join(DECODERS)}), and the checkpoint on each split's own
  validation edges.
- Raw features are tried as given and scaled. Smoothed PCA is also tried half-whitened and diffused.
- GAE, VGAE and DGI are PyG's models. The others are written here, and are not their authors' code. DGI,
  MVGRL and GRACE score a batch of nodes at each step, not the whole graph. GPPT's encoder stays frozen, its
  clusters come from k-means, and it weights all neighbours alike."""

USAGE = """\
`pgcl reproduce` takes config files or folders of them, and `key=value` settings that apply to every PGCL row.
Each config names a dataset and a task; its other settings, if any, are its recipe.
A config under a folder called `paper` is its paper head;
without one, that row is `prompt.kind=vectors` on the default encoder. Sweep configs in a folder are
passed over. With `data.name=...` and no config, it compares the methods on a labelled graph of your own.

| Option | Meaning |
| --- | --- |
| `out=FOLDER` | Keeps measured cells and encoders; `runs/reproduce` by default. The same command resumes. |
| `--page FILE` | Where this page goes, with the chart beside it; `results.md` in `out` by default. |
| `--only PART` | Measure only `pgcl`, `baselines`, `ablation` or `shots`; `none` just writes the page. |
| `--only ROW` | Measure only one row of the tables, such as `default` or `gcn`. `--only` can be repeated. |
| `--seeds N`, `--splits N` | Pre-training seeds (3) and edge splits (5). |

In Python it is `pgcl_dist.reproduce("configs", page=..., only=[...])`. MLflow gets one parent run with the
page, and under it a run for each figure.

`out/cells/KEY.json` holds one method on one dataset with one seed: `format` (`result cell`), `format_version`
(1), `name`, and under `cell` the `scores` of every task, `tuned_parameters`, `is_transductive`,
`cpu_seconds`, and what a baseline's search had as `candidates` and has `chosen`. The key covers the graph,
the tasks, the settings and, for PGCL's rows, the release. After a change to the code, use a fresh `out`.
`out/tracking.json` (`reproduction log`, 1) holds the parent's `run_id` and the figures already `logged`."""
