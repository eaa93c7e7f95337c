"""From prompts to what a denoising network is conditioned on."""

from __future__ import annotations

import warnings

import transformers

from .._device import Device
from .._folder import ModelFolder
from .._network import Network, Results
from .._recipes import diffusion as recipes


class TextEncoder:
    """The tokenizer and the encoder whose components end in `suffix`."""

    def __init__(
        self, device: Device, folder: ModelFolder, suffix: str, penultimate: bool, length: int | None = None
    ) -> None:
        component = f"text_encoder{suffix}"
        self.config = folder.settings(f"{component}/config.json")
        kind = folder.settings("model_index.json")[f"tokenizer{suffix}"][1]
        self._tokenizer = folder.tokenizer(
            f"tokenizer{suffix}", getattr(transformers, kind, transformers.AutoTokenizer)
        )
        positions = self.config.get("max_position_embeddings", 77)
        self._length: int = length or min(self._tokenizer.model_max_length, positions)
        layers = self.config.get("num_hidden_layers", 12)
        self._result = f"hidden_states.{layers - 1}" if penultimate else "last_hidden_state"
        path = folder.network(
            [f"{component}/model.onnx"],
            lambda: recipes.text_encoder(folder, component, self._length, self._result),
            component,
        )
        self.network = Network(device, path)
        self.network.require_outputs(self._result)

    def encode(self, prompts: list[str]) -> Results:
        """ "hidden", and "text_embeds" if the encoder pools the text."""
        options = {"padding": "max_length", "max_length": self._length, "truncation": True}
        tokens = self._tokenizer(prompts, return_attention_mask=True, **options)
        for prompt, mask in zip(prompts, tokens["attention_mask"], strict=True):
            if all(mask) and (count := len(self._tokenizer(prompt, verbose=False).input_ids)) > self._length:
                warnings.warn(
                    f"a prompt is {count} tokens long, but {self.network.path.parent.name} has a context of "
                    f"{self._length} and does not see the rest. Shorten it, or put what matters first",
                    stacklevel=5,
                )
        results = self.network.run(tokens)
        return results | {"hidden": results[self._result]}
