"""More models of the same libraries, for `compare_exporters.py`, which has their source."""

from architecture import Input
from torch import nn
from vision.family import Call

from libraries.families import SEPARATOR, U_NET, UPSCALER, features, spandrel, vit
from libraries.family import LibraryFamily, audio, built, image

STAGES = {
    f"s{n}_{key}": it for n in (1, 2, 3) for key, it in (("emb_dim", 8), ("depth", 1), ("heads", 1))
}
DEMUCS = {"sources": ["a", "b"], "audio_channels": 1, "channels": 8, "nfft": 64, "depth": 3}
DUAL_PATH = {**SEPARATOR, "n_repeats": 1, "chunk_size": 10}


def _diffusion() -> nn.Module:
    options = {"dim": 8, "dim_mults": (1, 2), "attn_heads": 1, "attn_dim_head": 8}
    net = built("denoising_diffusion_pytorch.Unet", **options)()
    return Call(net, lambda net, images: net(images, images.mean((1, 2, 3))))


def _perceiver() -> nn.Module:
    sizes = {"latent_dim": 16, "num_latents": 4, "cross_dim_head": 8, "latent_dim_head": 8}
    net = built("perceiver_pytorch.Perceiver", num_freq_bands=3, depth=1, max_freq=10.0, **sizes)()
    return Call(net, lambda net, images: net(images.permute(0, 2, 3, 1)))


FAMILIES = [
    spandrel("SwinIR", **UPSCALER),
    spandrel("NAFNet", **U_NET),
    spandrel("DAT", img_size=32, embed_dim=32, depth=[4], num_heads=[2], split_size=[2, 4]),
    spandrel("OmniSR", num_feat=16, up_scale=2),
    spandrel("CRAFT", embed_dim=48, depths=[1], num_heads=[2], window_size=8, split_size_0=4,
             split_size_1=8),
    spandrel("FFTformer", 64, 32, dim=8, num_blocks=[1, 1, 1], num_refinement_blocks=1),
    spandrel("SPAN", num_in_ch=3, num_out_ch=3, feature_channels=8, upscale=2),
    spandrel("SeemoRe", scale=2, num_layers=1, embedding_dim=16, num_experts=2, topk=1),
    image("esrgan", "spandrel.architectures.ESRGAN.ESRGAN", num_filters=8, num_blocks=1, scale=2,
          in_nc=12, shuffle_factor=2),
    vit("cvt", "CvT", 1, 64, num_classes=5, **STAGES),
    vit("crossformer", "CrossFormer", 64, 64, dim=(32,) * 4, depth=(1,) * 4, num_classes=5,
        global_window_size=(2, 2, 2, 1), local_window_size=2),
    vit("simple_vit_with_fft", "SimpleViT", 8, image_size=32, patch_size=8, freq_patch_size=8,
        num_classes=5, dim=16, depth=1, heads=2, mlp_dim=16),
    audio("conv-tasnet", "asteroid.models.ConvTasNet", **SEPARATOR, n_blocks=2, n_repeats=1,
          bn_chan=8, hid_chan=8, skip_chan=8),
    audio("dprnn", "asteroid.models.DPRNNTasNet", **DUAL_PATH, bn_chan=8, hid_size=8),
    audio("dptnet", "asteroid.models.DPTNet", **DUAL_PATH, n_heads=2, ff_hid=8),
    audio("hdemucs", "demucs.hdemucs.HDemucs", **DEMUCS),
    audio("resampler", "julius.ResampleFrac", old_sr=5, new_sr=7),
    features("conformer", "conformer.Conformer", dim=16, depth=1, dim_head=8, heads=2,
             conv_kernel_size=5),
    features("local-attention", "local_attention.LocalMHA", dim=16, window_size=8, dim_head=8,
             heads=2, causal=True),
    LibraryFamily("diffusion", "denoising_diffusion_pytorch", _diffusion, 32, 2),
    LibraryFamily("perceiver", "perceiver_pytorch", _perceiver, 16, 1),
    LibraryFamily("simple-vit-1d", "vit_pytorch", built(
        "vit_pytorch.simple_vit_1d.SimpleViT", seq_len=128, patch_size=16, num_classes=5, dim=16,
        depth=1, heads=2, mlp_dim=16), 128, 16, {"series": Input(("batch", 3, "seq"))}),
]  # fmt: skip
