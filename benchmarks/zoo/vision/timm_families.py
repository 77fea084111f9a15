"""timm's families."""

from functools import partial
from typing import Any

from torch import nn

from vision.family import Family

ONES = (1, 1, 1, 1)
WIDTHS = (16, 16, 32, 32)
HEADS = (1, 1, 2, 2)
VIT: dict[str, Any] = {"embed_dim": 32, "depth": 1, "num_heads": 2}
ANY_SIZE = VIT | {"dynamic_img_size": True}


def timm_family(model: str, side: int, step: int, smallest: int = 0, **config: Any) -> Family:
    def build() -> nn.Module:
        import timm

        # A capitalised name is a class: some of timm's named models refuse other widths.
        create = (
            partial(timm.create_model, model) if model.islower() else getattr(timm.models, model)
        )
        module: nn.Module = create(num_classes=10, **config)
        return module

    name = "timm-" + model.lower().removeprefix("test_").replace("_", "-")
    return Family(name, "timm", build, side, step, smallest=smallest)


CONVOLUTIONAL = [
    timm_family("test_byobnet", 128, 32),
    timm_family("test_nfnet", 128, 32),
    timm_family("test_efficientnet_evos", 128, 32, pad_type="same"),
    timm_family("test_mambaout", 128, 32),
    timm_family("resnetblur18", 128, 32, layers=ONES, channels=WIDTHS),
    timm_family("resnest14d", 128, 32, channels=WIDTHS),
    timm_family("skresnet18", 128, 32, layers=ONES, channels=(32, 32, 32, 32)),
    timm_family("ecaresnet26t", 128, 32, layers=ONES, channels=WIDTHS),
    timm_family("ResNetV2", 128, 32, layers=ONES, channels=(128,) * 4, stem_type="fixed"),
    timm_family("tf_mobilenetv3_small_minimal_100", 128, 32),
    timm_family("ghostnet_050", 128, 32),
    timm_family("densenetblur121d", 128, 32, growth_rate=8, block_config=ONES),
    timm_family("inception_next_atto", 128, 32, depths=ONES, dims=WIDTHS),
    timm_family("FocalNet", 128, 32, depths=ONES, embed_dim=8),
    timm_family("starnet_s050", 128, 32),
    timm_family("dla46x_c", 128, 32),
]
HYBRID = [
    timm_family("edgenext_xx_small", 128, 32, depths=(1, 2, 1, 1), dims=(24, 24, 48, 48)),
    timm_family("mobilevit_xxs", 128, 64),
    timm_family("mobilevitv2_050", 128, 64),
    timm_family("fastvit_sa12", 128, 32, layers=ONES, embed_dims=(16, 16, 32, 64)),
    timm_family("MetaFormer", 128, 32, depths=ONES, dims=WIDTHS),
    timm_family("swiftformer_xs", 128, 32, layers=ONES, embed_dims=WIDTHS),
    timm_family("coat_lite_tiny", 128, 0, img_size=128, serial_depths=ONES, embed_dims=WIDTHS),
    timm_family("twins_pcpvt_small", 128, 32, depths=ONES, embed_dims=WIDTHS, num_heads=HEADS),
    timm_family("sequencer2d_s", 56, 14, layers=ONES, embed_dims=(8, 16, 16, 16),
                hidden_sizes=(4, 4, 4, 4)),
    timm_family("efficientformerv2_s0", 128, 0, img_size=128, depths=(1, 1, 2, 2)),
    timm_family("levit_128s", 128, 0, img_size=128, embed_dim=(32, 32, 32), depth=(1, 1, 1)),
    timm_family("xcit_nano_12_p8_224", 64, 8, cls_attn_layers=1, **VIT),
]  # fmt: skip
WINDOWED = [
    timm_family("swin_s3_tiny_224", 128, 32, img_size=128, window_size=4, embed_dim=8,
                depths=(2, 2), num_heads=(1, 2), strict_img_size=False, smallest=64),
    timm_family("swinv2_tiny_window8_256", 96, 32, img_size=96, window_size=4, embed_dim=8,
                depths=(2, 2), num_heads=(1, 2), strict_img_size=False, smallest=64),
    timm_family("swinv2_cr_tiny_224", 96, 32, img_size=96, window_size=4, embed_dim=8,
                depths=(2, 2), num_heads=(1, 2), strict_img_size=False, smallest=64),
    timm_family("tiny_vit_5m_224", 192, 96, embed_dims=WIDTHS, depths=ONES, num_heads=HEADS,
                window_sizes=(3, 3, 3, 3), smallest=192),
    timm_family("GlobalContextVit", 128, 0, img_size=128, embed_dim=8, depths=(2, 2, 2, 2),
                num_heads=HEADS),
    timm_family("Nest", 64, 0, img_size=64, embed_dims=(8, 16, 16), num_heads=(1, 2, 2),
                depths=(1, 1, 1)),
]  # fmt: skip
TRANSFORMERS = [
    timm_family("deit_tiny_distilled_patch16_224", 96, 16, img_size=96, **ANY_SIZE),
    timm_family("vit_small_patch14_reg4_dinov2", 84, 14, img_size=84, **ANY_SIZE),
    timm_family("eva02_tiny_patch14_224", 84, 14, img_size=84, use_abs_pos_emb=False, **ANY_SIZE),
    timm_family("vit_small_patch16_rope_224", 96, 16, img_size=96, **ANY_SIZE),
    timm_family("vit_small_patch16_rope_mixed_224", 96, 16, img_size=96, **ANY_SIZE),
    timm_family("vit_relpos_small_patch16_224", 96, 0, img_size=96, **VIT),
    timm_family("cait_xxs24_224", 96, 0, img_size=96, **VIT),
    timm_family("convit_tiny", 96, 0, img_size=96, embed_dim=8, depth=2, local_up_to_layer=1),
    timm_family("MlpMixer", 96, 0, img_size=96, num_blocks=1, embed_dim=16),
]
TIMM = [*CONVOLUTIONAL, *HYBRID, *WINDOWED, *TRANSFORMERS]
