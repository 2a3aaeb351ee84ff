"""The training loop. It runs one phase of one stage, on any number of processes."""

import logging
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch
from accelerate import Accelerator, DistributedDataParallelKwargs
from accelerate.state import AcceleratorState
from accelerate.utils import AutocastKwargs, broadcast
from timm.utils import ModelEmaV3
from torch import Tensor
from torch.optim.lr_scheduler import LambdaLR
from torch.utils.data import DataLoader
from torch.utils.tensorboard import SummaryWriter
from torchvision.utils import save_image
from tqdm import tqdm

from stylekit.checkpoints.migrations import name_positional_state
from stylekit.devices import select_dtype
from stylekit.errors import StylekitError
from stylekit.io.files import write_output_file
from stylekit.models.layers import load_backbones
from training.config import Config
from training.data.directories import Batch, BatchStream
from training.optimizers import build_optimizers, compute_rate_factor, is_muon_parameter
from training.state import State, get_optimizer_state, save_state, set_optimizer_state
from training.task import Losses, Metrics, TrainingTask

logger = logging.getLogger(__name__)
LOG_INTERVAL = 20
MAX_NON_FINITE_STEPS = 25
MAX_GRADIENT_NORM = 2.0


def make_accelerator(config: Config) -> Accelerator:
    precision = config.precision
    if precision == "auto":
        dtype = select_dtype(torch.device("cuda" if torch.cuda.is_available() else "cpu"))
        precision = "bf16" if dtype == torch.bfloat16 else "fp16" if dtype == torch.float16 else "no"
    AcceleratorState._reset_state()  # otherwise the precision of the process's first phase is final
    torch.backends.cudnn.benchmark = True
    # Buffers are frozen networks or fixed statistics. Ablations leave parameters unused.
    distributed = DistributedDataParallelKwargs(broadcast_buffers=False, find_unused_parameters=True)
    # Without `cpu`, Accelerate would run several CPU processes independently.
    cpu = not torch.cuda.is_available() and "WORLD_SIZE" in os.environ
    handlers = [distributed, AutocastKwargs(cache_enabled=False)]
    return Accelerator(cpu=cpu, mixed_precision=precision, kwargs_handlers=handlers)


@contextmanager
def _defer_interrupt() -> Iterator[threading.Event]:
    """SIGINT sets the event, so that the step can finish and the state be saved."""
    interrupted = threading.Event()
    previous_handler = signal.signal(signal.SIGINT, lambda *_: interrupted.set())
    try:
        yield interrupted
    finally:
        signal.signal(signal.SIGINT, previous_handler)


class Trainer:
    def __init__(self, task: TrainingTask, directory: Path, accelerator: Accelerator) -> None:
        self.task, self.config, self.directory, self.accelerator = task, task.config, directory, accelerator
        self.step, self.seconds = 0, 0.0
        task.to(accelerator.device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._freeze_parameters()
        if state := task.inputs.resumed_state:
            self._load_weights(state["weights"])
        else:
            with torch.no_grad(), accelerator.autocast():
                task.calibrate()
            if accelerator.num_processes > 1:  # eigenvectors can differ in sign between machines
                self._load_weights(broadcast({name: x.contiguous() for name, x in task.state_dict().items()}))
        self.parameters: dict[str, Tensor] = {name: x for name, x in task.named_parameters() if x.requires_grad}
        # The discriminators are adversaries of the model, so they have their own optimizers and gradient clipping.
        self.players = [
            {name: x for name, x in self.parameters.items() if ("discriminator" in name) == is_discriminator}
            for is_discriminator in (False, True)
        ]
        self.optimizers = [
            x for group in self.players for x in build_optimizers(group, self.config, task.get_rate_scale)
        ]
        self.average = ModelEmaV3(task.model, self.config.average, use_warmup=True, warmup_gamma=10, warmup_power=1)
        self.parallel_task = accelerator.prepare(task.train()) if self.optimizers else task
        if state:
            self._resume(state)
        self.progress = self._compute_progress()
        self.schedulers = [
            LambdaLR(x, lambda _: compute_rate_factor(self.config, self.step, self.progress)) for x in self.optimizers
        ]

    def run(self) -> dict[str, Any]:
        """Train to the end, leave the averaged weights in the task's model, and return the record of the phase."""
        if not self.accelerator.is_main_process:
            for _ in self._iterate_steps():
                pass
            return {}
        layout = "{percentage:3.0f}%|{bar}| {elapsed} elapsed, {remaining} remaining{postfix}"
        with (
            SummaryWriter(str(self.directory / "tensorboard"), purge_step=self.step + 1) as writer,
            tqdm(total=1.0, initial=self.progress, bar_format=layout, mininterval=1, smoothing=0) as bar,
            _defer_interrupt() as interrupted,
        ):
            for losses in self._iterate_steps():
                if losses and (self.step % LOG_INTERVAL == 0 or self.step == 1):
                    for name, value in losses.items():
                        writer.add_scalar(f"train/{name}", value, self.step)
                    bar.set_postfix(step=self.step, loss=float(losses["total"]), refresh=False)
                bar.update(self.progress - bar.n)
                is_due = self.step % self.config.save_every == 0
                if is_due or self.progress >= 1 or interrupted.is_set():
                    self._save_state()
                if interrupted.is_set():
                    raise KeyboardInterrupt
                if is_due and self.progress < 1:
                    model, self.task.model = self.task.model, self.average.module
                    self._validate(writer)
                    self.task.model = model
            self.task.model = self.average.module
            with torch.no_grad(), self.accelerator.autocast():
                self.task.finalize()
            return self._make_record(self._validate(writer))

    def _iterate_steps(self) -> Iterator[Losses | None]:
        non_finite_count, batches, clock = 0, self._iterate_batches(), None
        while self.progress < 1:
            batch = next(batches)
            clock = clock or time.monotonic()  # filling the pool is not training time
            losses = self._train_step(batch)
            self.step += 1
            non_finite_count = 0 if losses else non_finite_count + 1
            if non_finite_count >= min(MAX_NON_FINITE_STEPS, self.config.steps):
                raise StylekitError(f"The loss is not finite at step {self.step}. Lower the learning rates.")
            self.seconds, clock = self.seconds + time.monotonic() - clock, time.monotonic()
            self.progress = self._compute_progress()
            for scheduler in self.schedulers if losses else ():
                scheduler.step()
            yield losses

    def _iterate_batches(self) -> Iterator[Batch]:
        task, config, device = self.task, self.config, self.accelerator.device
        current_index = self.step // config.repeat
        indices = range(current_index - config.get_pool_capacity() + 1, 2**62)
        loader = DataLoader(
            BatchStream(task.make_sampler(validation=False), f"{config.seed}/{self.accelerator.process_index}"),
            batch_size=None,
            sampler=indices,
            num_workers=task.get_worker_count(),
            pin_memory=device.type == "cuda",
        )
        for index, loaded in zip(indices, loader, strict=False):
            batch = task.move_to_device(loaded)
            with torch.no_grad(), self.accelerator.autocast():
                task.receive_batch(index, batch)
            if index >= current_index:
                yield from [batch] * (config.repeat - self.step % config.repeat)

    def _train_step(self, batch: Batch) -> Losses | None:
        """If a gradient is not finite, change nothing and return None."""
        accelerator, scaler = self.accelerator, self.accelerator.scaler
        torch.manual_seed(hash((self.config.seed, accelerator.process_index, self.step)))
        if not self.task.training:
            self.task.train()
        losses = self.parallel_task(batch)
        accelerator.backward(losses["total"])
        for optimizer in self.optimizers if scaler else ():
            scaler.unscale_(optimizer)
        # The gradients are already averaged, so every process makes the same decision.
        norms = [torch.nn.utils.clip_grad_norm_(x.values(), MAX_GRADIENT_NORM) for x in self.players if x]
        is_finite = all(norm.isfinite() for norm in norms)
        with accelerator.autocast():
            for optimizer in self.optimizers:
                if is_finite:
                    optimizer.step()
                optimizer.zero_grad()
        if scaler:
            scaler.update()
        if not is_finite:
            return None
        self.average.update(self.task.model, self.step + 1)
        return {name: value.detach() for name, value in losses.items()}

    def _compute_progress(self) -> float:
        if not (self.optimizers and self.config.steps):
            return 1.0
        if not self.config.minutes:
            return min(1.0, self.step / self.config.steps)
        # Clocks differ, so all processes follow that of the first.
        progress = torch.tensor(min(1.0, self.seconds / 60 / self.config.minutes), device=self.accelerator.device)
        return float(broadcast(progress))

    def _freeze_parameters(self) -> None:
        if not (words := self.config.only):
            return
        names = [name for name, parameter in self.task.model.named_parameters() if parameter.requires_grad]
        if unmatched := [word for word in words if not any(word in name for name in names)]:
            raise StylekitError(f"`only` must name trainable layers; none has '{unmatched[0]}' in its name.")
        for name in names:
            self.task.model.get_parameter(name).requires_grad_(any(word in name for word in words))

    def _load_weights(self, weights: dict[str, Tensor]) -> None:
        """Strict for the model. Other networks of the task may come from their checkpoints, or be unused."""
        own = self.task.state_dict()
        stored = {name: x for name, x in weights.items() if name in own or name.startswith("model.")}
        self.task.load_state_dict({name: x for name, x in own.items() if not name.startswith("model.")} | stored)
        load_backbones(self.task)

    def _resume(self, state: State) -> None:
        muon_names = [name for name, x in self.parameters.items() if is_muon_parameter(x, self.config)]
        state = name_positional_state(state, [name for name in self.parameters if name not in muon_names], muon_names)
        self.step, self.seconds = state["step"], state["seconds"]
        self.average.module.load_state_dict(state["average"])
        set_optimizer_state(self.optimizers, self.parameters, state["optimizer"])
        if self.accelerator.scaler and state["scaler"]:
            self.accelerator.scaler.load_state_dict(state["scaler"])
        logger.info("Resuming at step %d", self.step)

    def _save_state(self) -> None:
        models: dict[str, Any] = {name: x for name, x in self.task.named_children() if hasattr(x, "config")}
        state = {
            "step": self.step,
            "seconds": self.seconds,
            "model_settings": {name: asdict(model.config) for name, model in models.items()},
            "weights": self.task.state_dict(),
            "average": self.average.module.state_dict(),
            "optimizer": get_optimizer_state(self.optimizers, self.parameters),
            "scaler": self.accelerator.scaler and self.accelerator.scaler.state_dict(),
        }
        save_state(self.directory, state)

    def _validate(self, writer: SummaryWriter) -> Metrics:
        self.task.eval()
        torch.manual_seed(0)
        with torch.no_grad(), self.accelerator.autocast():
            metrics, samples = self.task.validate()
        for name, value in metrics.items():
            writer.add_scalar(f"validation/{name}", value, self.step)
        if samples is not None:
            with write_output_file(self.directory / "samples" / f"{self.step:07}.png") as temporary_path:
                save_image(samples, temporary_path, format="png")
            writer.add_image("samples", samples.clamp(0, 1), self.step)
        tqdm.write(f"step {self.step}: " + ", ".join(f"{name} {value:.3f}" for name, value in metrics.items()))
        return {name: round(value, 4) for name, value in metrics.items()}

    def _make_record(self, metrics: Metrics) -> dict[str, Any]:
        device, process_count = self.accelerator.device, self.accelerator.num_processes
        hardware = torch.cuda.get_device_name(device) if device.type == "cuda" else device.type.upper()
        threads = f", {torch.get_num_threads()} threads" if device.type == "cpu" else ""
        return {
            "config": asdict(self.config),
            "steps": self.step,
            "samples": self.step * self.config.batch * process_count,
            "minutes": round(self.seconds / 60, 1),
            "hardware": f"{process_count} x {hardware}{threads}, mixed precision: {self.accelerator.mixed_precision}",
            "metrics": metrics,
        }
