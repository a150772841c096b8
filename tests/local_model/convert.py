"""Download SmolLM2 and write it as GGUF, for llama.cpp: `python convert.py OUTPUT`.

llama.cpp's own converter needs PyTorch. For one small model of the Llama family, numpy is enough.
"""

import json
import sys
from pathlib import Path

import gguf
import ml_dtypes  # noqa: F401 - Teaches numpy bfloat16, in which the weights are stored.
import numpy
from huggingface_hub import snapshot_download
from safetensors.numpy import load_file

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUANTUM = gguf.GGMLQuantizationType.Q8_0


def write_architecture(writer, config):
    writer.add_name(MODEL)
    writer.add_file_type(gguf.LlamaFileType.MOSTLY_Q8_0)
    writer.add_quantization_version(gguf.GGML_QUANT_VERSION)
    writer.add_rope_dimension_count(config["hidden_size"] // config["num_attention_heads"])
    for key, add in {
        "hidden_size": writer.add_embedding_length,
        "intermediate_size": writer.add_feed_forward_length,
        "max_position_embeddings": writer.add_context_length,
        "num_attention_heads": writer.add_head_count,
        "num_hidden_layers": writer.add_block_count,
        "num_key_value_heads": writer.add_head_count_kv,
        "rms_norm_eps": writer.add_layer_norm_rms_eps,
        "rope_theta": writer.add_rope_freq_base,
    }.items():
        add(config[key])


def write_tokenizer(writer, folder):
    tokenizer = json.loads((folder / "tokenizer.json").read_text("utf-8"))
    by_id = {number: token for token, number in tokenizer["model"]["vocab"].items()}
    tokens = [by_id[number] for number in range(len(by_id))]
    control = {each["content"] for each in tokenizer["added_tokens"] if each["special"]}
    kinds = [gguf.TokenType.CONTROL if t in control else gguf.TokenType.NORMAL for t in tokens]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(tokens)
    writer.add_token_types(kinds)
    writer.add_add_bos_token(False)
    gguf.SpecialVocab(folder, load_merges=True).add_to_gguf(writer, quiet=True)


def pair_rotary_rows(weights, head_size):
    """Transformers rotates row i of a head with row i + half; llama.cpp, with its neighbour."""
    within_head = numpy.arange(head_size).reshape(2, -1).T.ravel()
    heads = numpy.arange(0, len(weights), head_size)
    return weights[(heads[:, None] + within_head).ravel()]


def write_weights(writer, folder, config):
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    head_size = config["hidden_size"] // config["num_attention_heads"]
    for source, stored in load_file(folder / "model.safetensors").items():
        name, weights = names.get_name(source, [".weight"]), stored.astype(numpy.float32)
        if name.endswith(("attn_q.weight", "attn_k.weight")):
            weights = pair_rotary_rows(weights, head_size)
        if weights.ndim > 1:
            writer.add_tensor(name, gguf.quantize(weights, QUANTUM), raw_dtype=QUANTUM)
        else:
            writer.add_tensor(name, weights)


def main(output):
    wanted = ["*.json", "merges.txt", "model.safetensors"]
    folder = Path(snapshot_download(MODEL, allow_patterns=wanted))
    config = json.loads((folder / "config.json").read_text("utf-8"))
    unfinished = output.with_suffix(".part")
    writer = gguf.GGUFWriter(unfinished, "llama")
    write_architecture(writer, config)
    write_tokenizer(writer, folder)
    write_weights(writer, folder, config)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    unfinished.replace(output)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
