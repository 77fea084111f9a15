"""Records PyTorch's own results for ATen nodes, as the tests' reference. It needs torch.

    python benchmarks/aten_cases.py fixtures/foreign/aten.npz

Each expression is exported with every operator as an ATen node. The attribute spelling of older
exporters is made from that, with the names in PyTorch's schemas.
"""

from __future__ import annotations

import io
import sys
import warnings

import numpy as np
import onnx
import torch

SHAPES = ((2, 4, 4, 6), (1, 4, 6, 8))
OF_FLOATS = """acos asin atan asinh atanh cos cosh erf erfc exp exp2 expm1 sigmoid sin sinh tan tanh
sinc deg2rad rad2deg frac reciprocal abs neg relu sign ceil floor round trunc square selu log sqrt
rsqrt log2 log10 log1p acosh logical_not"""
OF_TWO = """add sub rsub mul div true_divide maximum minimum max min remainder fmod atan2 hypot
logaddexp xlogy eq ne lt gt le ge logical_and logical_or logical_xor isclose"""
EXPRESSIONS = """
F.silu(x); F.mish(x); F.hardsigmoid(x*4); F.hardswish(x*4); F.logsigmoid(x*9); T.ops.aten.relu6(x*9)
F.gelu(x); F.gelu(x, approximate='tanh'); F.softplus(x*9, 2, 5); F.leaky_relu(x, .2); F.elu(x, 2.)
F.celu(x, 2.); F.prelu(x, c(4)); F.threshold(x, .1, 5.); F.hardshrink(x, .3); F.softshrink(x, .3)
F.hardtanh(x, -.2, .4); F.glu(x, 3); F.dropout(x, .5, False); x.clone(); x.logit(1e-2)
(x*1e-7).log1p()*1e7; (x*1e-7).expm1()*1e7; x.log().isnan(); (1/x.round()).isinf()
x.log().isfinite(); (x.sqrt()/y.round()).nan_to_num(1., 2., -3.); T.atan2(x.round(), y.round())
T.logaddexp(x.round().abs().log(), y.round().abs().log()); T.isclose(x, y, .5, .2, True)
x.add(y, alpha=3); x + 2; 2 - x; n * .5; n / 2; n + x; n.int() + 1; x.half() * 2; x.double() + y
m + (y > 0); m * x; n.sqrt(); x.abs() ** y; n ** 2; 2 ** x; n % 3; -n % 3; n.fmod(-3); x % -.3
x.div(y, rounding_mode='floor'); x.div(y, rounding_mode='trunc')
(n-2).div(-3, rounding_mode='floor'); (n-2).div(3, rounding_mode='trunc'); n & 2; m | (y > 0); n ^ 3
~m; ~n; n > 1.5; n.floor(); x.addcmul(x, y, value=2); x.addcdiv(x, y, value=2); x.lerp(y, .3)
T.where(m, x, y); x.masked_fill(m, -1e9); x.clamp(-.2, .3); x.clamp(max=.1); x.clamp(y)
n.clamp(1, 2); n.clamp(.5); x.clamp_min(0); x.clamp_max(0); n.type_as(x); (x*9).long(); x.sum()
x.sum((1, -1), True); m.sum(1); n.sum(2, dtype=T.float32); x.mean(); x.mean(-1); x.prod(1)
x.amax((2, 3)); x.amin(1, True); x.max(); x.max(1); x.min(-1, True); x.argmax(); x.argmin(2)
m.any(); m.any(1); m.all(-1, True); x.var(); x.var(1); x.var((1, 2), False, True); x.std(-1)
x.std(1, correction=2); T.var_mean(x, 1); T.std_mean(x); x.var(False); n.count_nonzero(1)
x.logsumexp((1, 2)); x.norm(); x.norm(1, 1); x.norm(3, -1, True); x.norm(float('inf'), 1)
n.float().norm(0, 1); F.normalize(x); F.cosine_similarity(x, y); x.softmax(1); x.log_softmax(-1)
x.topk(2); x.topk(2, 1, False); x.sort(); n.sort(dim=2, descending=True, stable=True); x.argsort(1)
n.argsort(dim=1, stable=True); T._unique2(n, True, True, True); x.cumsum(1); m.cumsum(-1)
n.int().cumsum(2); n.cumsum(1, dtype=T.float32); x.cumprod(2); n.cumprod(1); x.logcumsumexp(-1)
n.cummax(2); x.cummin(-1); x.log().cummax(1); x.flatten().cummax(0)
F.layer_norm(u, (4,), c(4), c(4)); F.layer_norm(x, x.shape[2:])
F.layer_norm(u, (4,), c(4), None, .1); F.rms_norm(u, (4,), c(4)); T.group_norm(x, 2, c(4), c(4))
T.group_norm(x, 1, None, None, .1); T.instance_norm(x, c(4), c(4), None, None, True, .1, 1e-5, True)
T.batch_norm(x, None, c(4), c(4), c(4).abs(), False, .1, 1e-3, True)
T.batch_norm(x, c(4), c(4), None, None, True, .1, 1e-3, True); x @ y.mT; F.linear(u, c(3, 4), c(3))
T.addmm(c(3), u[0, 0], c(4, 3), beta=2, alpha=3)
T.baddbmm(c(3), u[0], c(1, 4, 3).expand(u.size(1), -1, -1), beta=0); T.outer(x[0, 0, 0], y[0, 0, 0])
T.einsum('bchw,bdhw->bcd', x, y); T.linalg.cross(x[:, :3], y[:, :3], dim=1)
F.conv2d(x, c(6, 2, 3, 2), c(6), (1, 2), (2, 1), (2, 1), 2); F.conv1d(x.flatten(2), c(2, 4, 3))
F.conv_transpose2d(x, c(4, 2, 3, 3), None, 2, 1, (1, 0)); F.max_pool2d(x, 2)
F.max_pool2d(x, 3, 2, 1, ceil_mode=True); F.avg_pool2d(x, 3, 2, 1, True)
F.avg_pool2d(x, 3, 1, 1, False, False); F.adaptive_avg_pool2d(x, 1)
F.adaptive_avg_pool2d(x, (3, 5)); F.adaptive_avg_pool1d(x[0], 7)
F.scaled_dot_product_attention(x, y, x)
F.scaled_dot_product_attention(x, y, x, is_causal=True, scale=.3)
F.scaled_dot_product_attention(x, y, x, x @ y.mT > .3)
F.scaled_dot_product_attention(x, y, x, x @ y.mT)
F.scaled_dot_product_attention(x, y[:, :2], x[:, 2:], enable_gqa=True)
F.grid_sample(x, u[..., :2]*1.5); F.grid_sample(x, u[..., :2]*1.5, 'nearest', 'border', True)
F.grid_sample(x, u[..., :2]*1.5, 'bicubic', 'reflection')
F.grid_sample(x, u[..., :2]*1.5, 'bicubic', 'border')
F.grid_sample(x[:, None], u[:, None, ..., :3]); F.affine_grid(x[:, 0, :2, :3], x.shape)
F.interpolate(x, (7, 9)); F.interpolate(x, scale_factor=1.5)
F.interpolate(x, (7, 1), mode='bilinear')
F.interpolate(x, scale_factor=1.7, mode='bilinear', align_corners=True)
F.interpolate(x, scale_factor=1.7, mode='bilinear'); F.interpolate(x, (7, 9), mode='bicubic')
F.pad(x, (1, 2, 0, -1), value=2.); F.pad(x, (1, 2, 3, 0), 'reflect')
F.pad(x, (1, 2, 3, 0), 'replicate'); F.pad(x, (1, 2, 3, 0), 'circular')
T.constant_pad_nd(n, (1, 0), 7); T.ops.aten.reflection_pad2d(x, (1, 0, 2, 1)); F.pixel_shuffle(x, 2)
F.pixel_unshuffle(x, 2); F.channel_shuffle(x, 2); x.unfold(2, 3, 2); x.unfold(-1, 2, 1)
F.unfold(x, (2, 3), (2, 1), (1, 0), (1, 2))
F.fold(F.unfold(x, 2, 1, 1, 2), x.shape[2:], 2, 1, 1, 2); x.reshape(x.size(0), -1); x.view_as(y)
x.flatten(1, 2); x.unflatten(1, (2, -1)); x.unsqueeze(-2); x[:, :1].squeeze(1); x.squeeze(1)
x.permute(3, 0, -2, 1); x.transpose(1, -1); x[0, 0].t(); x.movedim(0, 2)
x[:, :1].expand(-1, 3, -1, -1); c(4).expand_as(u); x.repeat(2, 1, 1, 2, 1); x.tile((2,))
x * x.numel(); T.cat([x, n], 1); T.stack([x, y], -1); x[..., 1:-1:2]; x.narrow(3, -3, 2)
x.flip(1, 3); x.roll(5); x.roll((1, -9), (2, 3)); x.triu(1); m.tril(-1); x.triu()
x.diagonal(1, 2, 3); x.diagonal(-1, 3, 1); x.diff(2); m.diff(dim=1); x.diff(1, 2, y, y)
T.arange(x.size(3)); T.arange(1, x.size(2), .7); T.arange(2, x.size(3), dtype=T.float32)
T.zeros(x.size(2), 2); T.ones(x.size(2), dtype=T.bool); T.full((x.size(2),), 3)
x.new_ones(x.size(3)); T.zeros_like(n); T.full_like(x, 2, dtype=T.int32); x.select(1, -1)
x.index_select(1, k); x.take(n); x.gather(1, n); F.embedding(n, c(4, 3))
F.embedding_bag(k, c(4, 3), T.tensor([0, 2, 2]), mode='mean')
T.embedding_bag(c(4, 3), k, T.tensor([0, 1, 5]), False, 0, False, x[0, 0, 0, :5], True)[0]
x.repeat_interleave(2, 1); x[0, :, 0, 0].repeat_interleave(k[:4]); x.scatter(1, n[:, :1], y)
x.scatter(1, n, 3.); x.scatter_add(1, n, y); x.index_fill(1, k, 2.)
x.index_copy(1, T.tensor([2, 0]), y[:, :2]); x.index_add(3, k, y[..., :5], alpha=2); x[0][k]
x[0][k, k-3]; x[m]; x.index_put((m,), T.tensor(2.)); n.nonzero(); x.masked_select(m[:, :1])
F.one_hot(n, 5); F.one_hot(n); T.bucketize(x.round(), T.tensor([-1., 0., .5]))
T.bucketize(x.round(), T.tensor([-1., 0., .5]), right=True)
"""


class Expression(torch.nn.Module):
    def __init__(self, text: str) -> None:
        super().__init__()
        self.text = text

    def forward(
        self, x: torch.Tensor, y: torch.Tensor, n: torch.Tensor
    ) -> tuple[torch.Tensor, ...]:
        rng = np.random.default_rng(0)
        names = {"T": torch, "F": torch.nn.functional, "x": x, "y": y, "n": n}
        names |= {"m": x > 0, "u": x.permute(0, 2, 3, 1), "k": n[0, 0, 0, :5]}
        names["c"] = lambda *shape: torch.tensor(rng.standard_normal(shape), dtype=torch.float32)
        result = eval(self.text, names)
        return (result,) if isinstance(result, torch.Tensor) else tuple(result)


def with_attributes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each constant argument that is no tensor in the schema becomes an attribute."""
    old = onnx.ModelProto.FromString(model.SerializeToString())
    constants = {it.output[0]: it.attribute[0] for it in old.graph.node if it.op_type == "Constant"}
    for node in (it for it in old.graph.node if it.op_type == "ATen"):
        name, overload = (it.s.decode() for it in node.attribute)
        schemas = [
            it
            for it in torch._C._jit_get_schemas_for_operator(f"aten::{name}")
            if len(it.arguments) == len(node.input) and not it.is_mutable
        ]
        # Exporters never wrote attributes for an operator that takes a device.
        if not schemas or "Device" in str(schemas[0]):
            continue
        schema = min(schemas, key=lambda it: it.overload_name != overload)
        node.domain, inputs = "", []
        del node.attribute[1]
        for given, argument in zip(node.input, schema.arguments):
            if "Tensor" in str(argument.type) or given not in constants:
                inputs.append(given)
                continue
            held = onnx.helper.get_attribute_value(constants[given])
            value = held if isinstance(held, bytes) else onnx.numpy_helper.to_array(held).tolist()
            kind = onnx.AttributeProto.INTS if value == [] else None
            node.attribute.append(onnx.helper.make_attribute(argument.name, value, attr_type=kind))
        node.input[:] = inputs
    return old


def main() -> None:
    warnings.simplefilter("ignore")
    torch.manual_seed(0)
    runs = [(*(torch.rand(it) * 2 - 1 for _ in "xy"), torch.randint(4, it)) for it in SHAPES]
    texts = [f"T.{it}(x*2)" for it in OF_FLOATS.split()] + [
        f"T.{it}(x, y)" for it in OF_TWO.split()
    ]
    texts += [it.strip() for line in EXPRESSIONS.splitlines() for it in line.split(";") if it]
    arrays = {
        f"input {at} {name}": it for at, run in enumerate(runs) for name, it in zip("xyn", run)
    }
    for text in texts:
        module, file = Expression(text), io.BytesIO()
        torch.onnx.export(
            module,
            runs[0],
            file,
            dynamo=False,
            opset_version=11,
            operator_export_type=torch.onnx.OperatorExportTypes.ONNX_ATEN,
            input_names=list("xyn"),
            dynamic_axes={name: {0: "batch", 2: "height", 3: "width"} for name in "xyn"},
        )
        model = onnx.load_from_string(file.getvalue())
        for spelling, it in (("inputs", model), ("attributes", with_attributes(model))):
            arrays[f"{spelling} {text}"] = np.frombuffer(it.SerializeToString(), np.uint8)
        for at, run in enumerate(runs):
            arrays |= {f"output {at} {index} {text}": it for index, it in enumerate(module(*run))}
    np.savez_compressed(sys.argv[1], **{name: np.asarray(it) for name, it in arrays.items()})


if __name__ == "__main__":
    main()
