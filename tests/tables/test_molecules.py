"""`import --molecules`, and an encoder of one library on another table."""

import gzip
import json
import sys

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from rdkit import Chem
from rdkit.Chem import rdFingerprintGenerator

import pgcl_dist
from pgcl_dist import PGCLError
from pgcl_dist.cli import main
from pgcl_dist.graph.id_order import in_id_order
from pgcl_dist.graph.ids import InstanceIds
from pgcl_dist.graph.labels import load_labels
from pgcl_dist.tables.molecules import importer
from pgcl_dist.tables.molecules.chemistry import describe

ASPIRIN = "CC(=O)Oc1ccccc1C(=O)O"
VARIED = [ASPIRIN, "C", "[Na+].[Cl-]", "C#N", "N->[Cu]", "C[N+](C)(C)C", "FS(F)(F)(F)(F)F", "C[C@H](N)C(=O)O"]
RINGS = [f"c1ccccc1{'C' * size}{end}" for size in range(10) for end in ("", "Cl")]
ACIDS = [f"OC(=O){'C' * size}{end}" for size in range(1, 11) for end in ("O", "N")]


@pytest.fixture
def molecules(file, tmp_path):
    def run(content, name="molecules.csv", out="store", **options):
        source = file(content, name) if isinstance(content, str | bytes) else content
        return pgcl_dist.import_tables(molecules=source, out=tmp_path / out, overwrite=True, **options)

    return run


def details(store):
    return InstanceIds(store).details().to_pydict()


def record(smiles, title, /, **properties):
    block = Chem.MolToMolBlock(Chem.AddHs(Chem.MolFromSmiles(smiles)))
    return title + block + "".join(f"> <{key}>\n{value}\n\n" for key, value in properties.items()) + "$$$$\n"


def test_the_store_holds_what_rdkit_says_of_each_molecule(molecules, monkeypatch):
    monkeypatch.setattr(importer, "BATCH", 3)
    store = molecules(pd.DataFrame({"id": [f"m{-i}" for i in range(len(VARIED))], "SMILES": VARIED})).store
    morgan, edges = rdFingerprintGenerator.GetMorganGenerator(radius=2), set()
    for number, molecule in enumerate(map(Chem.MolFromSmiles, VARIED)):
        start, stop = store.graph_ptr[number : number + 2]
        ends = ((bond.GetBeginAtomIdx(), bond.GetEndAtomIdx()) for bond in molecule.GetBonds())
        edges |= {(start + min(pair), start + max(pair)) for pair in ends}
        for atom, x in zip(molecule.GetAtoms(), store.x[start:stop], strict=True):
            assert (x[0], x[10:15].argmax(), x[15:19].argmax(), x[20] - x[19], x[21]) == (
                atom.GetSymbol() == "C",
                min(atom.GetDegree(), 4),
                min(atom.GetTotalNumHs(), 3),
                atom.GetFormalCharge(),
                atom.GetIsAromatic(),
            )
        assert (
            store.vectors["fingerprint"].rows[number] == morgan.GetCountFingerprintAsNumPy(molecule)
        ).all()
    assert set(zip(*store.edges(), strict=True)) == edges
    assert store.has_molecules and details(store)["smiles"] == VARIED


@given(
    st.sampled_from(VARIED + RINGS[:4]), st.integers(1, 1000), st.lists(st.sampled_from(VARIED), max_size=3)
)
def test_a_molecule_is_described_alike_in_any_spelling_and_company(smiles, seed, others):
    molecule = Chem.MolFromSmiles(smiles)
    (respelt,) = Chem.MolToRandomSmilesVect(molecule, 1, seed)
    alone, last = describe([molecule]), describe(map(Chem.MolFromSmiles, [*others, respelt]))
    assert (alone.fingerprints[0] == last.fingerprints[-1]).all()
    np.testing.assert_allclose(alone.descriptors[0], last.descriptors[-1], rtol=1e-6)
    assert sorted(alone.atoms.tolist()) == sorted(last.atoms[-last.sizes[-1] :].tolist())


def test_vectors_follow_their_molecules_into_id_order(molecules):
    store = molecules("id,smiles\nb,CCO\nc,C\na,c1ccccc1\n").store
    ordered, places = in_id_order(store)
    for name, own in store.vectors.items():
        assert (ordered.vectors[name].rows[places] == own.rows).all()


@pytest.mark.parametrize(
    ("name", "content", "ids"),
    [
        ("bare.smi", "CCO\nc1ccccc1\nCN\n", ["1", "2", "3"]),
        ("named.smi", "CCO ethanol\nc1ccccc1 benzene\nCN amine\n", ["ethanol", "benzene", "amine"]),
        ("chembl.tsv", "canonical_smiles\tchembl_id\nCCO\tX7\nc1ccccc1\tX1\nCN\tX2\n", ["X7", "X1", "X2"]),
        ("names.csv", "name,structure\nx,CCO\nx,c1ccccc1\ny,CN\n", ["1", "2", "3"]),
        ("header_parses.csv", "BBBP,smiles\n1,CCO\n\n0,c1ccccc1\n1,CN\n", ["1", "2", "3"]),
    ],
)
def test_usual_tables_need_no_option(molecules, name, content, ids):
    found = details(molecules(content, name).store)
    assert (found["id"], found["smiles"]) == (ids, ["CCO", "c1ccccc1", "CN"])


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("C1CC", "unclosed ring"),
        ("CN(C)(C)C", "valence"),
        ("", "empty"),
        ("CC O", "space"),
        ("CCé", "ASCII"),
    ],
)
def test_a_cell_that_is_no_molecule_is_named_or_dropped(molecules, monkeypatch, capfd, cell, reason):
    monkeypatch.setattr(importer, "BATCH", 1)
    table = f"id,smiles,label\na,CCO,yes\n\nb,{cell},maybe\nc,CN,no\n"
    with pytest.raises(PGCLError, match=f"molecules.csv, row 4: .*{reason}.*--drop-unknown"):
        molecules(table)
    result = molecules(table, drop_unknown=True)
    labels = load_labels(result.store)
    assert (details(result.store)["id"], result.to_dict()["counts"]["unparsed_molecules"]) == (["a", "c"], 1)
    assert [labels.class_names[y] for y in labels.y] == ["yes", "no"] and len(labels.class_names) == 2
    assert [line.count("row 4") for line in capfd.readouterr().err.splitlines()] == [
        1
    ]  # and nothing of RDKit


@pytest.mark.parametrize("name", ["bare.csv", "named.smi"])
def test_a_bad_molecule_is_named_in_a_long_table_without_an_id_column(molecules, name):
    rows = [f"{'C1' if 2 <= row < 9 else 'CO'}{f' no {row}' * name.endswith('smi')}\n" for row in range(600)]
    with pytest.raises(PGCLError, match=rf"{name}, row 3: the SMILES 'C1' is not a valid molecule"):
        molecules("".join(rows), name)
    assert molecules("".join(rows), name, drop_unknown=True).report.counts["unparsed_molecules"] == 7


def test_an_sdf_file_gives_the_molecules_of_its_smiles(molecules):
    broken = "wreck\n\n\nno counts here\nM  END\n$$$$\n"
    records = [
        record(ASPIRIN, "aspirín", active="yes", smiles="x"),
        broken,
        record("CCO", "ethanol", active="no"),
    ]
    content = gzip.compress("".join(records).removesuffix("$$$$\n").encode("cp1252"))
    options = {"name": "m.sdf.gz", "encoding": "cp1252", "label_column": "active"}
    with pytest.raises(PGCLError, match="record 2: 'wreck' is not a valid molecule"):
        molecules(content, **options)
    result = molecules(content, drop_unknown=True, **options)
    store, plain = result.store, molecules(f"smiles\n{ASPIRIN}\nCCO\n", out="plain").store
    assert details(store) == {"id": ["aspirín", "ethanol"], "smiles": [ASPIRIN, "CCO"]}
    assert store.content_key == plain.content_key
    assert (load_labels(store).y.tolist(), result.report.counts["unparsed_molecules"]) == ([1, 0], 1)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("id,smiles\na,C\na,CC\n", {}, "row 3: .* 'a' .* is repeated"),
        ("id,weight\na,3\n", {}, "no column seems to hold the SMILES"),
        ("id,reactant,product\na,CC,CO\n", {}, "any of 'reactant', 'product'.*--smiles-column"),
        ("id,smiles\na,xx\n", {"drop_unknown": True}, "no cell of 'smiles' is a molecule"),
        ("id,smiles\na,C\n", {"numbers": "id"}, "--numbers does not apply"),
        ("id,smiles\na,C\n", {"edges": [(1, 2)]}, "leave out --edges"),
        ("id,smiles,label\na,C,x\nb,N,y\n", {"show": "label"}, "--show cannot name the label"),
    ],
)
def test_mistakes_are_named(molecules, tmp_path, content, options, message):
    with pytest.raises(PGCLError, match=message):
        molecules(content, **options)
    assert not (tmp_path / "store").exists()


def test_without_rdkit_the_message_names_the_extra(molecules, monkeypatch):
    monkeypatch.setitem(sys.modules, "rdkit", None)
    monkeypatch.delitem(sys.modules, importer.__name__)
    with pytest.raises(PGCLError, match=r"needs rdkit.*\[molecules\]"):
        molecules("smiles\nC\n")


def test_an_encoder_of_one_library_answers_for_another_table(molecules, file, tmp_path, capsys):
    def pgcl(*arguments):
        with pytest.raises(SystemExit, match="0"):
            main([*map(str, arguments), "--json"])
        return json.loads(capsys.readouterr().out)

    library = molecules("\n".join(VARIED * 3), "library.smi", out="library")
    names = [f"m{number}" for number in range(40)][::-1]
    table = file(pd.DataFrame({"name": names, "smiles": RINGS + ACIDS}).to_csv(index=False), "screen.csv")
    labels = file("id,label\nm39,ring\nm30,ring\nm19,acid\nm4,acid\n")
    run, store, quiet = tmp_path / "run", tmp_path / "screen", "tracking.enabled=false"
    pgcl("import", "--molecules", table, "--out", store)
    pgcl("pretrain", f"data.name={library.store.path}", f"out={run}", "pretrain.steps=2", quiet)
    pgcl("suggest", run, f"data.name={store}", "--budget", 4, "--out", tmp_path / "ask.csv")
    answer = pgcl(
        "predict", run, f"data.name={store}", quiet, "--labels", labels, "--out", tmp_path / "p.csv"
    )
    pgcl(
        "rank", run, f"data.name={store}", "--labels", labels, "--class", "acid", "--out", tmp_path / "r.csv"
    )
    assert pd.read_csv(tmp_path / "r.csv")["smiles"][:15].isin(ACIDS).all()
    assert "fingerprint" in answer["view_weights"]
    assert "smiles" in pd.read_csv(tmp_path / "ask.csv")
    assert pd.read_csv(tmp_path / "p.csv")["label"].tolist() == ["ring"] * 20 + ["acid"] * 20
