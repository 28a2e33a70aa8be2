import pytest

from mishear import InputError, attack, load_recipe


def test_a_file_changes_only_what_it_names(tmp_path):
    path = tmp_path / "Mine.TOML"
    path.write_text('\ufeffbase = "paper"\r\n[alpha]\r\nsuccesses = 20\r\n', encoding="utf-8")
    recipe, paper = load_recipe(path, "combined"), load_recipe("paper", "combined")
    assert (recipe.alpha.successes, recipe.alpha.failures) == (20, 100)
    assert recipe.model_dump(exclude={"alpha"}) == paper.model_dump(exclude={"alpha"})


def test_a_whole_recipe_decides_the_variant(toy_model, toy_clip):
    recipe = load_recipe("fast", "baseline")
    assert attack(toy_model, toy_clip, "go", recipe=recipe, steps=1).variant == "baseline"
    for other in ("combined", "psychoacoustic"):
        with pytest.raises(InputError, match=f"baseline, not {other}"):
            attack(toy_model, toy_clip, "go", recipe=recipe, variant=other)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("stepz = 3", "stepz: unknown key"),
        ("steps = 0", "steps"),
        ("learning_rate = nan", "learning_rate"),
        ("[air]\nt60_s = [0.8, 0.2]", "air.t60_s"),
        ('base = "slow"', "base"),
        ("format = 2", "upgrade"),
        ("steps 3", "line 1"),
    ],
)
def test_faults_are_named(tmp_path, text, cause):
    (tmp_path / "r.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_recipe(tmp_path / "r.toml")
