"""Download a small chat model and write it as GGUF: `python convert.py OUTPUT`.

conda-forge's llama.cpp has no converter, and llama.cpp's own needs PyTorch. This one knows only SmolLM2.
It runs in a virtual environment of its own, with requirements.txt.
"""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def fetch(name):
    return Path(hf_hub_download(MODEL, name))


def read_weights(path):
    """safetensors is a JSON header and raw data. numpy has no bfloat16, which is the upper half of a float32."""
    data = np.memmap(path, np.uint8, "r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if name != "__metadata__":
            assert entry["dtype"] == "BF16", f"{name} is {entry['dtype']}"
            halves = data[start:][slice(*entry["data_offsets"])].view("<u2")
            yield name, (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])


def add_architecture(writer, config):
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])


def add_tokenizer(writer, config, tokenizer):
    vocabulary = tokenizer["model"]["vocab"]
    tokens = sorted(vocabulary, key=vocabulary.get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types([gguf.TokenType.CONTROL if token in special else gguf.TokenType.NORMAL for token in tokens])
    writer.add_token_merges(tokenizer["model"]["merges"])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)


def add_weights(writer, config, weights):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    q8 = gguf.GGMLQuantizationType.Q8_0
    for name, weight in weights:
        if name.endswith(("q_proj.weight", "k_proj.weight")):
            # RoPE pairs a head's two halves in the published weights, and neighbouring rows in llama.cpp.
            weight = weight.reshape(-1, 2, head_size // 2, weight.shape[1]).swapaxes(1, 2).reshape(weight.shape)
        target = names.get_name(name, try_suffixes=[".weight"])
        if weight.ndim == 1:
            writer.add_tensor(target, weight)
        else:
            writer.add_tensor(target, gguf.quantize(weight, q8), raw_dtype=q8)


def main(output):
    config = json.loads(fetch("config.json").read_bytes())
    partial = output.with_suffix(".partial")  # so that make never takes half a file for a whole one
    writer = gguf.GGUFWriter(partial, "llama")
    add_architecture(writer, config)
    add_tokenizer(writer, config, json.loads(fetch("tokenizer.json").read_bytes()))
    add_weights(writer, config, read_weights(fetch("model.safetensors")))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    partial.replace(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
