"""The families of the library suite. No rule is developed on those in `HELD_OUT`."""

from typing import Any

from architecture import Input
from vision.family import Family

from libraries.family import LibraryFamily, audio, built, image, x_transformer

ONES = [1, 1, 1]
SWIN = {"img_size": 32, "embed_dim": 12, "depths": [2], "num_heads": [2], "window_size": 4}
UPSCALER = {**SWIN, "upscale": 2, "upsampler": "pixelshuffle"}
U_NET = {"width": 8, "middle_blk_num": 1, "enc_blk_nums": [1, 1], "dec_blk_nums": [1, 1]}
VIT = {"num_classes": 5, "dim": 32, "depth": 1, "heads": 2, "mlp_dim": 16}
PATCHES = {**VIT, "image_size": 32, "patch_size": 8}
SEPARATOR = {"n_src": 2, "n_filters": 16}
NO_TABLE = {"use_abs_pos_emb": False}


def spandrel(name: str, side: int = 32, step: int = 1, cls: str = "", **options: Any) -> Family:
    package = "spandrel_extra_arches" if name in ("M3SNet", "MIRNet2", "SRFormer") else "spandrel"
    path = f"{package}.architectures.{name}.{cls or name}"
    return image(name.lower(), path, side, step, **options)


def vit(module: str, cls: str, step: int, side: int = 32, **options: Any) -> Family:
    return image(module.replace("_", "-"), f"vit_pytorch.{module}.{cls}", side, step, **options)


def features(name: str, path: str, **options: Any) -> Family:
    inputs = {"features": Input(("batch", "seq", 16))}
    return LibraryFamily(name, path.partition(".")[0], built(path, **options), 32, 1, inputs)


DEV = [
    spandrel("HAT", **UPSCALER, squeeze_factor=4),
    spandrel("Swin2SR", **UPSCALER),
    spandrel("DITN", dim=12, ITL_blocks=1, SAL_blocks=1, patch_size=4, upscale=2),
    spandrel("DCTLSA", nf=20, upscale=2),
    spandrel("FBCNN", nc=[4, 8, 8, 512], nb=1),
    spandrel("FDAT", scale=2, embed_dim=16, num_groups=1, depth_per_group=1, mid_dim=8),
    spandrel("KBNet", cls="KBNet_s", **U_NET),
    spandrel("RealCUGAN", cls="UpCunet2x"),
    spandrel("SAFMN", dim=8, n_blocks=1, upscaling_factor=2),
    spandrel("SCUNet", 128, config=[1] * 7, dim=64, input_resolution=128),
    spandrel("RetinexFormer", step=4, n_feat=8, stage=1),
    spandrel("MoSR", upscale=2, n_block=1, dim=16, upsampler="dys"),
    vit("simple_vit", "SimpleViT", 8, **PATCHES),
    vit("simple_vit_with_register_tokens", "SimpleViT", 8, **PATCHES),
    vit("mobile_vit", "MobileViT", 64, 128, image_size=(128, 128), dims=[8] * 3, channels=[8] * 11,
        num_classes=5, depths=ONES),
    vit("xcit", "XCiT", 8, **PATCHES, cls_depth=1),
    vit("max_vit", "MaxViT", 16, num_classes=5, dim=16, depth=(1,), dim_head=8, window_size=4),
    audio("sudormrf", "asteroid.models.SuDORMRFNet", **SEPARATOR, bn_chan=8, num_blocks=1,
          upsampling_depth=2),
    audio("demucs", "demucs.demucs.Demucs", sources=["a", "b"], audio_channels=1, channels=4,
          depth=2),
    x_transformer("xt-alibi", "Decoder", NO_TABLE, alibi_pos_bias=True, attn_num_mem_kv=2),
    x_transformer("xt-xpos", "Decoder", {}, rotary_xpos=True),
    x_transformer("xt-dynamic-bias", "Encoder", NO_TABLE, dynamic_pos_bias=True),
    x_transformer("xt-shifted", "Decoder", {}, rel_pos_bias=True, shift_tokens=1),
    features("nystrom", "nystrom_attention.Nystromformer", dim=16, depth=1, dim_head=8, heads=2,
             num_landmarks=8, pinv_iterations=2),
]  # fmt: skip

HELD_OUT = [
    spandrel("SRFormer", **UPSCALER),
    spandrel("DRCT", **UPSCALER, gc=4),
    spandrel("M3SNet", **U_NET),
    spandrel("MixDehazeNet", 96, embed_dims=[8] * 5, depths=[1] * 5),
    spandrel("RCAN", scale=2, n_resgroups=1, n_resblocks=1, n_feats=16, unshuffle_mod=True),
    spandrel("MoESR", scale=2, dim=16, n_blocks=1, n_block=1, upsample_dim=16),
    spandrel("HVICIDNet", step=8, channels=[8] * 4, heads=[1, 2, 2, 2]),
    spandrel("RGT", img_size=32, embed_dim=32, depth=[2], num_heads=[2], split_size=[2, 4]),
    vit("simple_vit_with_qk_norm", "SimpleViT", 8, **PATCHES),
    vit("scalable_vit", "ScalableViT", 16, 64, num_classes=5, dim=8, heads=(1, 1), depth=(1, 1),
        ssa_dim_key=(8, 8), reduction_factor=(2, 1), window_size=(4, None)),
    audio("lstm-tasnet", "asteroid.models.LSTMTasNet", **SEPARATOR, n_layers=1, hid_size=8),
    x_transformer("xt-rotary-encoder", "Encoder", {}, rotary_pos_emb=True, use_rmsnorm=True),
    x_transformer("xt-rotary-decoder", "Decoder", {}, rotary_pos_emb=True, attn_kv_heads=1),
    x_transformer("xt-memory", "Encoder", {**NO_TABLE, "num_memory_tokens": 3}, rel_pos_bias=True),
    features("performer", "performer_pytorch.Performer", dim=16, depth=1, heads=2, dim_head=8),
]  # fmt: skip
