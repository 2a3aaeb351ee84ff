"""Every stage, end to end, on tiny data."""

import json
import os
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from stylekit import aesthetic_score, gallery, stylize
from stylekit.checkpoints.storage import WEIGHTS_NAME, check_finite, locate_checkpoint, read_checkpoint_config
from tests.support import FAST_MODEL, MODELS, compute_difference, load_photo
from training.__main__ import main
from training.config import Config, read_phases
from training.tasks import STAGES
from training.tasks.autoencoder import AutoencoderTask
from training.trainer import Trainer

pytestmark = pytest.mark.shipped
ROOT = Path(__file__).parents[2]
FIXTURES = ROOT / "tests/fixtures"
TINY = [
    "batch=2",
    "fresh=1",
    "pool=2",
    "crop=64",
    "style_crop=64",
    "photo_side=[64,96]",
    "style_side=[64,96]",
    "calibration=4",
]
SMALL_MODEL = ["model.widths=[16,16,16,8]", "model.depths=[1,1,0]", "model.slim=[8,8,16,16]"]
STYLE_NAMES, PHOTO_NAMES = list(gallery.STYLES)[:15], ["cat", "astronaut", "coffee", "rocket"]


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    root = tmp_path_factory.mktemp("data")
    for index, name in enumerate(STYLE_NAMES):
        (directory := root / "styles/movement" / f"artist-{index % 2}").mkdir(parents=True, exist_ok=True)
        Image.open(gallery.STYLES[name].path).resize((120, 96)).save(directory / f"{name}.jpg")
    (root / "photos/train2017").mkdir(parents=True)
    for name in PHOTO_NAMES:
        load_photo(name, (120, 96)).save(root / "photos/train2017" / f"{name}.jpg")
    (root / "faces/train2017").mkdir(parents=True)
    mask = Image.new("L", (60, 48))
    mask.paste(255, (21, 6, 32, 17))
    mask.save(root / "faces/train2017/astronaut.png")
    (root / "photos/truncated.jpg").write_bytes(gallery.PHOTOS["cat"].path.read_bytes()[:3000])
    (root / "photos/captions.json").write_text("{}")
    rows = [f"{name}.jpg,{index % 7},{'test' if index < 4 else 'train'}" for index, name in enumerate(STYLE_NAMES)]
    (root / "ratings.csv").write_text("\n".join(["file,score,split", *rows]))
    return root


def build_arguments(stage, data, output, *extra, steps=3, settings=()):
    overrides = [word for setting in [*TINY, *settings] for word in ("--set", setting)]
    paths = ["--photos", data / "photos", "--styles", data / "styles", "--ratings", data / "ratings.csv"]
    return [
        str(x) for x in [stage, *paths, "--out", output, *(["--steps", steps] if steps else []), *overrides, *extra]
    ]


def load_weights(directory):
    return load_file(Path(directory, WEIGHTS_NAME))


def read_scalars(directory, name):
    return [event.value for event in EventAccumulator(str(directory / "phase-1/tensorboard")).Reload().Scalars(name)]


def interrupt_after_saving(self, save_state=Trainer._save_state):
    save_state(self)
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def trained(data, tmp_path_factory):
    output, extra = (
        tmp_path_factory.mktemp("all"),
        ["--faces", data / "faces", "--data-terms", "Gallery, public domain"],
    )
    assert main(build_arguments("all", data, output, *extra, settings=["min_works=3"], steps=4)) == 0
    return output


def test_all_stages_write_checkpoints_that_the_product_uses(trained):
    assert {path.name for path in trained.iterdir()} == set(STAGES) - {"lettering"}
    for stage in MODELS:
        result = stylize(load_photo(), "pencil", model=trained / stage)
        assert compute_difference(result, stylize(load_photo(), "pencil", model=stage)) > 5
        assert list((trained / stage).glob("phase-1/samples/*.png"))
    assert all(0 < aesthetic_score(load_photo(), model=trained / name) < 1 for name in ("tanet", "referee"))
    name = "aesthetic_branch.network.conv_stem.weight"
    assert torch.equal(load_weights(trained / "aesstyler")[name], load_weights(trained / "tanet")[name])
    assert not torch.equal(load_weights(trained / "tanet")[name], load_weights(trained / "tanet/phase-1")[name])


def test_the_shipped_codebook_is_refused_for_another_encoder_of_the_same_width(trained, data, tmp_path, capsys):
    assert main(build_arguments("aesstyler", data, tmp_path, "--use", f"stvae={trained / 'stvae'}")) == 1
    assert "keys are from another encoder" in capsys.readouterr().err


def test_cards_and_configs_describe_the_run_without_paths(trained):
    card = (trained / "aesstyler/README.md").read_text()
    expected = ("Gallery, public domain", "4 images, 2 files skipped", "| autoencoder | 4 | 8 |", "## Limits")
    assert all(text in card for text in expected)
    assert str(trained.parent) not in card + (trained / "aesstyler/config.json").read_text()
    assert json.loads((trained / "stvae/run.json").read_text())["phases"]["1"]["crop"] == 64


def test_evaluation_writes_its_tables_and_sheets(trained, data, tmp_path, monkeypatch):
    monkeypatch.setattr("training.evaluation.report.TIMED_SIDES", (64,))
    monkeypatch.setattr("training.evaluation.quality.WORKING_SIDE", 128)
    paths = [
        "--photos",
        data / "photos",
        "--styles",
        data / "styles",
        "--out",
        tmp_path,
        "--artists",
        trained / "artists",
    ]
    assert main(["evaluate", *map(str, paths), "-m", FAST_MODEL, "-m", "aesstyler", "--pairs", "2"]) == 0
    rows = [line.strip("| ").split(" | ") for line in (tmp_path / "report.md").read_text().splitlines()]
    unchanged, quality, times, *blends = (row for row in rows if row[0] in (FAST_MODEL, "The photos, unchanged"))
    assert float(quality[1]) < float(unchanged[1]) and float(quality[2]) < float(unchanged[2]) == 1
    assert 0 <= float(quality[5]) <= 1 and float(times[1]) > 0
    assert [row[1] for row in blends] == ["default settings", "latent", "statistics", "features"]
    assert all(float(row[2]) >= 1 for row in blends)
    differences = {row[1]: float(row[2]) for row in rows if row[0] == "aesstyler" and not row[1][0].isdigit()}
    assert differences["guidance 1"] == 0 < differences["F_a shuffled"] < differences["guidance 0"]
    assert len(list(tmp_path.glob("*.png"))) == 4


def test_the_group_all_skips_stages_whose_optional_data_is_missing(data, tmp_path, monkeypatch):
    stages = []
    monkeypatch.setattr("training.__main__.train_stage", lambda stage, *_: stages.append(stage))
    assert main(build_arguments("all", data, tmp_path)) == 0 and set(STAGES) - set(stages) == {"faces", "lettering"}


def test_the_loss_falls_and_unreadable_files_are_named(data, tmp_path, caplog):
    settings = [*SMALL_MODEL, "save_every=10", "average=0"]
    assert main(build_arguments("autoencoder", data, tmp_path, steps=120, settings=settings)) == 0
    psnr, total = read_scalars(tmp_path, "validation/psnr"), read_scalars(tmp_path, "train/total")
    assert psnr[-1] > psnr[0] + 2 and total[-1] < total[0]
    assert "truncated.jpg" in caplog.text and "captions.json" in caplog.text


def test_an_interrupted_run_ends_with_the_weights_of_an_uninterrupted_one(data, tmp_path):
    def build_command(name):
        settings = ["save_every=7", "repeat=2"]
        return build_arguments(FAST_MODEL, data, tmp_path / name, "--config", "finetune", steps=30, settings=settings)

    state = tmp_path / "interrupted/phase-1/state.pt"
    for signal_number, exit_code in ((signal.SIGKILL, -9), (signal.SIGINT, 130)):
        previous_time = state.exists() and state.stat().st_mtime_ns
        process = subprocess.Popen([sys.executable, "-m", "training", *build_command("interrupted")], cwd=ROOT)
        while process.poll() is None and (state.exists() and state.stat().st_mtime_ns) == previous_time:
            time.sleep(0.01)
        process.send_signal(signal_number)
        assert process.wait() == exit_code and not (tmp_path / "interrupted" / WEIGHTS_NAME).exists()
    assert 7 < torch.load(state)["step"] < 30
    assert main(build_command("interrupted")) == main(build_command("whole")) == 0
    actual, expected, initial = map(
        load_weights, (tmp_path / "interrupted", tmp_path / "whole", locate_checkpoint(FAST_MODEL))
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
    assert not torch.equal(actual["decoder.input3.weight"], initial["decoder.input3.weight"])


def test_a_run_resumes_after_its_config_and_initial_checkpoint_were_replaced(data, tmp_path, monkeypatch, capsys):
    def build_command(name, *extra):
        options = "--config", "finetune", "--use", f"stvae={tmp_path / 'initial'}", "--set", "losses.teacher=1"
        return build_arguments("stvae", data, tmp_path / name, *options, *extra, steps=5)

    shutil.copytree(FIXTURES / "checkpoint-2", tmp_path / "initial")
    assert main(build_command("whole")) == 0
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "_save_state", interrupt_after_saving)
        assert main(build_command("interrupted", "--set", "save_every=2")) == 130
    shutil.copytree(locate_checkpoint("stvae"), tmp_path / "initial", dirs_exist_ok=True)
    change = ("--set", "losses.content=3")
    assert main(build_command("interrupted", *change)) == 1 and "--as-begun" in capsys.readouterr().err
    assert main(build_command("interrupted", *change, "--as-begun")) == 0
    torch.testing.assert_close(load_weights(tmp_path / "interrupted"), load_weights(tmp_path / "whole"), rtol=0, atol=0)


def test_a_format_1_run_resumes_with_its_weights_averages_and_optimizer_state(data, tmp_path, monkeypatch):
    """Its initial checkpoint is the shipped one here, as after an upgrade, so the architecture comes from the state."""
    directory = shutil.copytree(FIXTURES / "run-1", tmp_path / "run")
    plan = json.loads((directory / "run.json").read_text())
    plan |= {"data": {name: str(data / name) for name in ("photos", "styles")}, "checkpoints": {}}
    (directory / "run.json").write_text(json.dumps(plan))
    stored, trainers = torch.load(directory / "phase-1/state.pt"), []

    def run_after_checks(self, run=Trainer.run):
        for optimizer, key in zip(stored["optimizers"], ("exp_avg", "momentum"), strict=True):
            actual = [x[key] for own in self.optimizers for x in own.state.values() if key in x]
            assert sorted(float(x.abs().max()) for x in actual) == sorted(
                float(x[key].abs().max()) for x in optimizer["state"].values()
            )
        assert all(
            x.shape == y.shape
            for own in self.optimizers
            for x, state in own.state.items()
            for y in state.values()
            if y.ndim
        )
        assert torch.equal(self.task.style_discriminator["relu3_1"].direction, stored["weights"]["critic.direction"])
        assert torch.equal(self.average.module.decoder.condition[0].weight, stored["average"][0])
        trainers.append(self.step)
        return run(self)

    monkeypatch.setattr(Trainer, "run", run_after_checks)
    monkeypatch.setattr("training.losses.discriminator.WIDTH", 8)
    assert main(build_arguments(FAST_MODEL, data, directory, "--as-begun")) == 0
    config = read_checkpoint_config(directory)
    assert trainers == [2] and config["history"][-1]["steps"] == 4 and config["model"]["normalized_depths"] == [2, 1, 0]
    assert config["history"][-1]["config"]["losses"]["nearest_neighbor"] == 0.8
    assert not config["model"]["match_colors"] and config["model"]["hidden_fractions"] == [1, 1, 1]


def test_blocks_added_to_a_trained_model_change_nothing_until_they_learn(data, tmp_path):
    depths = read_checkpoint_config(locate_checkpoint(FAST_MODEL))["model"]["normalized_depths"]
    for name, rate in (("frozen", 1e-12), ("trained", 0.01)):
        settings = [f"model.normalized_depths={[x + 1 for x in depths]}", 'only=["normalized_blocks"]']
        settings += [f"learning_rate={rate}", f"muon_rate={rate}"]
        assert main(build_arguments(FAST_MODEL, data, tmp_path / name, "--config", "finetune", settings=settings)) == 0
    before, frozen, changed = (
        stylize(load_photo(), "pencil", model=x) for x in (FAST_MODEL, tmp_path / "frozen", tmp_path / "trained")
    )
    assert compute_difference(before, frozen) < 0.1 < compute_difference(before, changed)
    assert len(load_weights(tmp_path / "frozen")) == len(load_weights(locate_checkpoint(FAST_MODEL))) + 3 * 6


def test_two_processes_share_a_time_budget(data, tmp_path):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher.append(f"--master-port={20000 + os.getpid() % 9999}")
    options = "--config", "finetune", "--minutes", "0.08"
    arguments = build_arguments("aesstyler", data, tmp_path, *options, steps=None, settings=["workers=1"])
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    subprocess.run([*launcher, "-m", "training", *arguments], cwd=ROOT, check=True, timeout=400, env=environment)
    record = read_checkpoint_config(tmp_path)["history"][-1]
    assert record["hardware"].startswith("2 x") and record["samples"] == 4 * record["steps"] > 0


@pytest.mark.parametrize(("non_finite_steps", "exit_code"), [({2}, 0), (range(99), 1)])
def test_a_non_finite_loss_never_reaches_a_checkpoint(data, tmp_path, monkeypatch, non_finite_steps, exit_code):
    def compute_losses(self, batch, original=AutoencoderTask.compute_losses, steps=iter(range(99))):  # noqa: B008
        factor = torch.nan if next(steps) in non_finite_steps else 1
        return {name: factor * loss for name, loss in original(self, batch).items()}

    monkeypatch.setattr(AutoencoderTask, "compute_losses", compute_losses)
    assert (
        main(build_arguments("autoencoder", data, tmp_path, steps=5, settings=[*SMALL_MODEL, "save_every=3"]))
        == exit_code
    )
    assert (tmp_path / WEIGHTS_NAME).exists() == (exit_code == 0)
    check_finite(torch.load(tmp_path / "phase-1/state.pt")["weights"])


def test_existing_files_are_never_overwritten(trained, data, tmp_path, capsys):
    directory = trained / "autoencoder"
    before = (directory / WEIGHTS_NAME).stat().st_mtime_ns
    assert main(build_arguments("autoencoder", data, directory, settings=["min_works=3"], steps=4)) == 0
    assert main(build_arguments("autoencoder", data, directory, settings=["min_works=3"], steps=9)) == 1
    assert (
        "steps was 4, is now 9" in capsys.readouterr().err and (directory / WEIGHTS_NAME).stat().st_mtime_ns == before
    )
    (tmp_path / "thesis.txt").write_text("mine")
    assert main(build_arguments("autoencoder", data, tmp_path)) == 1 and "holds other files" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("extra", "message"),
    [
        (["--styles", "{empty}"], "holds no readable images"),
        (["--set", "learning_rat=1"], "learning_rat"),
        (["--set", "losses.grams=1"], "no loss grams"),
        (["--set", "losses.style_discriminator=0"], "`losses.style_adversarial` needs a positive"),
        (["--config", "nowhere.toml"], "Cannot read the config"),
    ],
)
def test_invalid_settings_are_rejected_before_training(data, tmp_path, monkeypatch, capsys, extra, message):
    monkeypatch.setattr("training.__main__.train_stage", lambda *_: pytest.fail("training started"))
    assert main(build_arguments("stvae", data, tmp_path / "out", *(x.format(empty=tmp_path) for x in extra))) == 1
    assert message in capsys.readouterr().err


def test_the_papers_recipe_runs_and_freezes_the_autoencoder(data, tmp_path, capsys):
    assert main(build_arguments("stvae", data, tmp_path / "a", "--config", "paper")) == 1
    assert "backbone = vgg19" in capsys.readouterr().err
    settings, use = ["model.backbone=vgg16"], ("--use", f"autoencoder={tmp_path / 'iae'}")
    assert main(build_arguments("autoencoder", data, tmp_path / "iae", "--config", "paper", settings=settings)) == 0
    assert main(build_arguments("stvae", data, tmp_path / "b", "--config", "paper", *use, settings=settings)) == 0
    assert torch.equal(*(load_weights(tmp_path / name)["decoder.input3.weight"] for name in ("b", "iae")))


@pytest.mark.parametrize("stage", [name for name in STAGES if name not in ("codebook", *MODELS)])
def test_the_shipped_preset_is_the_recipe_of_the_shipped_weights(stage):
    """A phase that had a time budget is listed with the steps that it took."""
    history = [x for x in read_checkpoint_config(locate_checkpoint(stage))["history"] if x["stage"] == stage]
    ignored = {"init": None, "minutes": None, "workers": None, "save_every": 1, "compile": False}
    recorded = [replace(Config(**x["config"]), steps=x["steps"], **ignored) for x in history if x["steps"]]
    assert recorded == [replace(phase, **ignored) for phase in read_phases("shipped", stage, {})] and len(recorded) <= 3


@pytest.mark.parametrize("stage", MODELS)
def test_the_shipped_preset_has_the_architecture_and_final_losses_of_each_model(stage, trained):
    shipped, (phase,) = read_checkpoint_config(locate_checkpoint(stage)), read_phases("shipped", stage, {})
    ignored = {"entries": None}  # the codebook has no more entries than there are styles
    assert read_checkpoint_config(trained / stage)["model"] | ignored == shipped["model"] | ignored
    assert phase.losses == Config(**shipped["history"][-1]["config"]).losses
