import pytest
import torch

from mishear.models.families.whisper.attention import attend_with_kept


@pytest.mark.parametrize(("kept_clips", "kept_frames"), [(1, 9), (2, 9), (2, 0)])
def test_it_is_torchs_attention_to_all_frames(kept_clips, kept_frames):
    draws = torch.Generator().manual_seed(0)
    fresh = (5 * torch.randn(3, 2, 3, 4, 8, generator=draws).double()).requires_grad_()
    kept = 5 * torch.randn(2, kept_clips, 3, kept_frames, 8, generator=draws).double()
    ours = attend_with_kept(fresh[0], tuple(fresh[1:]), tuple(kept))
    whole = torch.cat([fresh[1:], kept.expand(-1, 2, -1, -1, -1)], 3)
    expected = torch.nn.functional.scaled_dot_product_attention(fresh[0], *whole)
    torch.testing.assert_close(ours, expected)
    gradients = (torch.autograd.grad(each.sin().sum(), fresh) for each in (ours, expected))
    torch.testing.assert_close(*gradients)
