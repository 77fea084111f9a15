"""Lists transformers' model types that read tokens or sound, and builds each at a toy size."""

import contextlib
from typing import Any

import torch
import transformers
from architecture import VOCABULARY
from torch import nn
from transformers.models.auto import modeling_auto

MOST_WEIGHTS = 400_000
SPEECH_TYPES = """data2vec-audio dac hubert mimi moonshine seamless_m4t sew sew-d speech_to_text
    unispeech unispeech-sat wav2vec2 wav2vec2-bert wavlm whisper""".split()  # noqa: SIM905

_NAMES_BY_SIZE = {
    1: """num_hidden_layers num_layers n_layer n_layers encoder_layers decoder_layers n_group
        num_decoder_layers topk_group n_shared_experts pad_token_id num_conv_layers n_groups""",
    2: """num_key_value_heads num_kv_heads num_experts_per_tok eos_token_id bos_token_id moe_topk
        decoder_start_token_id sep_token_id cls_token_id num_conv_pos_embedding_groups""",
    4: """num_attention_heads n_head n_heads num_heads attention_heads encoder_attention_heads
        decoder_attention_heads num_local_experts num_experts n_routed_experts moe_num_experts
        rotary_dim qk_rope_head_dim qk_nope_head_dim num_conv_pos_embeddings""",
    8: """head_dim d_kv d_head v_head_dim kv_channels kv_lora_rank q_lora_rank num_mel_bins
        input_feat_per_channel feature_projection_input_dim attention_window""",
    32: """hidden_size d_model n_embd dim emb_dim embedding_size word_embed_proj_dim embed_dim
        pooler_hidden_size true_hidden_size intra_bottleneck_size conv_channels""",
    40: """intermediate_size ffn_dim d_ff n_inner d_inner hidden_dim encoder_ffn_dim dff
        decoder_ffn_dim moe_intermediate_size shared_expert_intermediate_size ffn_hidden_size
        shared_intermediate_size intermediate_size_mlp""",
    VOCABULARY: "vocab_size src_vocab_size tgt_vocab_size decoder_vocab_size entity_vocab_size",
    128: "max_position_embeddings n_positions max_seq_len n_ctx max_target_positions",
}
_TOY: dict[str, Any] = {
    **{name: size for size, names in _NAMES_BY_SIZE.items() for name in names.split()},
    "conv_dim": [8, 8],
    "conv_kernel": [10, 3],
    "conv_stride": [5, 2],
    "attention_types": [[["global"], 1]],
}


def model_types() -> list[str]:
    """Those with a language head, and the speech models."""
    mappings = ("CAUSAL_LM", "MASKED_LM", "SEQ_TO_SEQ_CAUSAL_LM")
    named = (getattr(modeling_auto, f"MODEL_FOR_{task}_MAPPING_NAMES") for task in mappings)
    return sorted(set(SPEECH_TYPES).union(*named) & modeling_auto.MODEL_MAPPING_NAMES.keys())


def is_causal(model_type: str) -> bool:
    causal = modeling_auto.MODEL_FOR_CAUSAL_LM_MAPPING_NAMES
    return (
        model_type in causal and model_type not in modeling_auto.MODEL_FOR_MASKED_LM_MAPPING_NAMES
    )


def build(model_type: str, attention: str, window: int | None) -> nn.Module:
    """The base model. Raises ValueError for a type that does not shrink by the usual names."""
    config = _toy_config(model_type, window)
    with torch.device("meta"):
        weights = sum(it.numel() for it in transformers.AutoModel.from_config(config).parameters())
    if weights > MOST_WEIGHTS:
        raise ValueError(f"{weights} weights are left")
    model: nn.Module = transformers.AutoModel.from_config(config)
    with contextlib.suppress(ValueError):  # not every type has both forms of attention
        model.set_attn_implementation(attention)
    with contextlib.suppress(ValueError):
        model.set_experts_implementation("batched_mm")
    return model


def _toy_config(model_type: str, window: int | None) -> Any:
    config_class = transformers.CONFIG_MAPPING[model_type]
    if config_class.sub_configs:
        raise ValueError("it is made of several models")
    defaults = config_class().to_dict()
    settings = {name: value for name, value in _TOY.items() if name in defaults}
    if "kv_lora_rank" in settings:  # latent attention has a key for each head
        settings |= {"num_key_value_heads": 4, "head_dim": 4} if "head_dim" in defaults else {}
        settings |= {"num_key_value_heads": 4}
    if window and defaults.get("sliding_window"):
        settings["sliding_window"] = window
    return config_class(**settings)
