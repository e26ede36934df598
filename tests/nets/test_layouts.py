"""Maps lie on the input, whatever its layout and whatever wraps the network."""

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from PIL import Image
from torch import nn
from toy_networks import Net, cnn, compiled, written_grad_cam

import naze


def test_grad_cam_serves_a_compiled_network():
    net, x = cnn(3), torch.randn(1, 3, 16, 16)
    heat = naze.grad_cam(compiled(net), x, target=1)
    assert_allclose(heat.values, written_grad_cam(net[:2](x), net[2:], 1), atol=1e-6)


def test_occlusion_serves_a_compiled_network():
    net, x = cnn(3), torch.randn(1, 3, 16, 16)
    why = naze.occlusion(compiled(net), x, target=1, n_segments=4)
    hidden = x.clone()
    hidden[..., :8, :8] = 0
    assert_allclose(why[0].heat()[0, 0], (net(x) - net(hidden))[0, 1].item(), atol=1e-5)


def test_grad_cam_takes_the_maps_before_a_pool_that_leaves_two_cells():
    body = nn.Sequential(nn.Conv1d(1, 8, 3, padding=1), nn.ReLU(), nn.Conv1d(8, 8, 3, padding=1), nn.ReLU())
    head = nn.Sequential(nn.AvgPool1d(64), nn.Flatten(), nn.Linear(16, 2))
    nn.init.uniform_(head[2].weight, 0, 1)
    x = torch.zeros(1, 1, 128)
    x[..., 66:72] = 8
    heat = naze.grad_cam(nn.Sequential(body, head), x, target=1)
    assert_allclose(heat.values, written_grad_cam(body(x), head, 1), atol=1e-5)


def test_grad_cam_of_a_segmenter_is_not_a_copy_of_its_output():
    net, x = cnn(1)[:2].append(nn.Conv2d(8, 3, 3, padding=1)), torch.randn(1, 3, 32, 32)
    nn.init.constant_(net[2].bias, 1)
    own = net(x)[0, 1].relu().detach().numpy()
    heat = naze.grad_cam(net, x, target=lambda scores: scores[:, 1, :8, :8].sum((1, 2))).values[0]
    assert heat.any()
    assert not np.allclose(heat / heat.max(), own / own.max(), atol=1e-3)


def test_a_channels_last_image_gets_a_map_of_its_height_and_width():
    inner, x = cnn(3), torch.randn(1, 16, 20, 3)
    right = written_grad_cam(inner[:2](x.permute(0, 3, 1, 2)), inner[2:], 1)
    heat = naze.grad_cam(Net(lambda x, inner: inner(x.permute(0, 3, 1, 2)), inner), x, target=1)
    assert_allclose(heat.values, right, atol=1e-6)


def test_the_time_steps_of_an_lstm_are_not_taken_for_channels():
    net = Net(lambda x, lstm, head: head(lstm(x)[0][:, -1]), nn.LSTM(5, 8, batch_first=True), nn.Linear(8, 2))
    x = torch.randn(1, 40, 5, requires_grad=True)
    right = (x * torch.autograd.grad(net(x)[0, 1], x)[0])[0].sum(1).detach()
    assert_allclose(naze.grad_x_input(net, x.detach(), target=1)[0].heat(), right, atol=1e-5)


def test_a_16_bit_png_reaches_the_preprocessing_with_all_its_levels(tmp_path):
    def preprocess(image):
        return torch.tensor(np.asarray(image.convert("F")) / 4095)[None].float()

    net, path = cnn(2, channels=1), tmp_path / "scan.png"
    Image.fromarray(np.random.default_rng(0).integers(0, 4096, (32, 32), np.uint16)).save(path)
    with Image.open(path) as image:
        right = net(preprocess(image)[None])[:, 1].detach()
    assert_allclose(naze.grad_cam(net, path, preprocess=preprocess, target=1).prediction, right, atol=1e-5)


def test_a_grid_draws_a_larger_copy_of_a_photo_as_strongly():
    def preprocess(image):
        return torch.tensor(np.asarray(image.resize((16, 16))) / 255).permute(2, 0, 1).float()

    photo = Image.fromarray(np.random.default_rng(0).integers(0, 256, (4, 4, 3), np.uint8)).resize((32, 32))
    why = naze.grad_x_input(cnn(2), [photo, photo.resize((128, 128))], preprocess=preprocess, target=1)
    maps = [ax.images[-1] for ax in np.ravel(naze.plots.grid(why))[:2]]
    small, large = (np.abs(each.get_array()).max() / each.norm.vmax for each in maps)
    assert 0.5 < large / small < 2


def test_a_report_on_volumes_is_written(tmp_path):
    net = nn.Sequential(nn.Conv3d(1, 4, 3, 2, 1), nn.ReLU(), nn.AdaptiveAvgPool3d(1), nn.Flatten(), nn.Linear(4, 2))
    naze.report(net, torch.randn(2, 1, 8, 8, 8), path=tmp_path / "report.html")
    assert (tmp_path / "report.html").stat().st_size


def test_a_declared_channel_axis_serves_values_maps_and_masks(tmp_path):
    inner, x = cnn(3), torch.randn(2, 3, 16, 20)
    last = naze.Network(Net(lambda x, inner: inner(x.permute(0, 3, 1, 2)), inner), channel_axis=-1)
    for method in (naze.grad_x_input, naze.integrated_gradients, naze.guided_grad_cam, naze.occlusion):
        method(last, x.permute(0, 2, 3, 1), target=1).save(tmp_path / "why.npz")
        found = naze.load(tmp_path / "why.npz")
        assert found.data.shape == (2, 16, 20, 3)
        assert_allclose(found[1].heat(), method(inner, x, target=1)[1].heat(), atol=1e-5)


def test_images_without_a_channel_axis_keep_their_rows():
    inner, x = cnn(2, channels=1), torch.randn(2, 16, 20)
    net = Net(lambda x, inner: inner(x[:, None]), inner)
    for method in (naze.grad_x_input, naze.grad_cam):
        assert_allclose(method(net, x)[0].heat(), method(inner, x[:, None])[0].heat(), atol=1e-6)


def small_input(photo):
    return torch.tensor(np.asarray(photo.resize((32, 32))) / 255).permute(2, 0, 1).float()


def test_a_tensor_of_bytes_is_a_photo_or_is_refused():
    net, pixels = cnn(2), np.random.default_rng(0).integers(0, 256, (20, 24, 3), np.uint8)
    decoded = torch.tensor(pixels).permute(2, 0, 1)
    found = naze.saliency(net, decoded, preprocess=small_input, target=1)
    assert_allclose(found.prediction, net(small_input(Image.fromarray(pixels))[None])[:, 1].detach(), atol=1e-6)
    with pytest.raises(naze.DataError, match="bytes"):
        naze.saliency(net, decoded[None])


def test_a_map_is_given_where_the_network_only_resizes_and_normalises():
    net = Net(lambda x, net: net(nn.functional.interpolate((x - 0.5) / 0.2, (24, 24), mode="bilinear")), cnn(2))
    assert naze.grad_cam(net, torch.randn(1, 3, 32, 64)).shape == (1, 32, 64)


def test_a_crop_that_follows_the_content_is_refused():
    pixels = np.zeros((64, 64, 3), np.uint8)
    pixels[4:28, 4:28] = np.linspace(60, 255, 24)[:, None, None]
    with pytest.raises(naze.DataError, match="by its content"):
        naze.saliency(cnn(2), pixels, preprocess=lambda photo: small_input(photo.crop(photo.getbbox())))


def test_the_frames_of_a_video_are_not_taken_for_channels():
    net = Net(lambda x, net: net(x.flatten(0, 1)).unflatten(0, x.shape[:2]).mean(1), cnn(2))
    x = torch.randn(2, 6, 3, 10, 12)
    assert naze.saliency(net, x)[0].heat().shape == naze.occlusion(net, x, n_segments=8)[0].heat().shape == (6, 10, 12)


def test_a_batch_of_one_without_channels_is_left_as_it_is():
    net, x = Net(lambda x, net: net(x[:, None]), cnn(2, channels=1)), torch.randn(1, 8, 20)
    assert_allclose(naze.saliency(net, x, target=1).prediction, net(x)[:, 1].detach(), atol=1e-6)
    assert naze.saliency(cnn(2, channels=1), x).shape == (1, 1, 8, 20)


def test_grad_cam_serves_a_network_with_checkpoints():
    from torch.utils.checkpoint import checkpoint

    whole, x = cnn(3), torch.randn(1, 3, 16, 16)
    net = Net(lambda x, body, head: head(checkpoint(body, x, use_reentrant=False)), whole[:2], whole[2:])
    heat = naze.grad_cam(net, x, target=1, layer=[whole[1]])
    assert_allclose(heat.values, written_grad_cam(whole[:2](x), whole[2:], 1), atol=1e-6)
    assert_allclose(naze.grad_cam(net, x, target=1).values, heat.values, atol=1e-6)
