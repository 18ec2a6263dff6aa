from pathlib import Path


def test_the_example_leaves_a_used_folder_alone(shell):
    Path("shop").mkdir()
    Path("shop/products.csv").write_text("mine")
    assert "shop is in use" in shell.refused("example --out shop")
