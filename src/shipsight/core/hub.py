"""Pretrained files, from this machine's Hugging Face cache or from the hub."""

import errno
import re
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from shipsight.core.errors import ShipsightError, first_line
from shipsight.core.progress import Progress

# So that a change on the hub can't change a model. A repository that isn't listed gives its latest.
REVISIONS = {
    "facebook/detr-resnet-50": "1d5f47bd3bdd2c4bbfa585418ffe6da5028b4c0b",
    "google/siglip2-base-patch16-224": "75de2d55ec2d0b4efc50b3e9ad70dba96a7b2fa2",
    "timm/convnext_tiny.fb_in22k": "342f2588bb2ea79d793d0712c9be16ec6ae0149a",
    "timm/mobilenetv3_large_100.ra_in1k": "96f46a1c52932f27492dff66c72378eb99b443a7",
    "timm/mobilenetv4_conv_small.e2400_r224_in1k": "331fb803779522b685cf942e15f914fb6741c1eb",
    "timm/resnet18.a1_in1k": "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "timm/resnet50.a1_in1k": "767268603ca0cb0bfe326fa87277f19c419566ef",
    "timm/resnet50.tv_in1k": "78f3ecfdb38e06d9b8397f662e7ab8fee96026fa",
    "timm/vgg16.tv_in1k": "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "timm/vit_base_patch14_dinov2.lvd142m": "4685c99dabffe5affac90bd99dbffd25801ae58d",
    "timm/vit_large_patch14_dinov2.lvd142m": "4741e1cafbf45415e77074bb0cb42dba76c8684a",
    "timm/vit_small_patch14_dinov2.lvd142m": "4610ca143709d58a633b6397a74412c2c3842454",
}
_LONGEST_WAIT = 86_400  # seconds
_BUSY_STATUSES = (429, 503)
_PAUSES = (2, 5, 15, 40)
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EACCES, errno.EROFS)


def fetch(repository: str, files: Sequence[str], option: str) -> Path:
    """The folder that holds the files. `option` is how the user would pass their own copy."""
    from huggingface_hub import constants, get_hf_file_metadata, hf_hub_download, hf_hub_url
    from huggingface_hub.errors import HFValidationError

    constants.HF_HUB_DISABLE_TELEMETRY = True  # The client reads its variable once, perhaps before we set it.
    # A huge value is a common way to say "wait for ever", but sockets refuse one of over 24 days.
    constants.HF_HUB_ETAG_TIMEOUT = min(constants.HF_HUB_ETAG_TIMEOUT, _LONGEST_WAIT)
    revision = REVISIONS.get(repository)

    def folder(offline: bool) -> Path:
        paths = [hf_hub_download(repository, name, revision=revision, local_files_only=offline) for name in files]
        return Path(paths[0]).parent

    try:
        with suppress(FileNotFoundError):
            return folder(offline=True)
    except HFValidationError:
        raise ShipsightError(f"{repository} is neither a folder nor the name of a model on the hub") from None

    # Said even when progress is hidden: it is the only time that shipsight calls another machine unasked.
    announce = Progress(visible=True).say
    announce(f"Downloading {repository} from {constants.ENDPOINT}. This happens once.")
    for pause in (*_PAUSES, None):
        try:
            # With no network this fails at once, where a download would retry for half a minute.
            get_hf_file_metadata(
                hf_hub_url(repository, files[0], revision=revision), timeout=constants.HF_HUB_ETAG_TIMEOUT
            )
            return folder(offline=False)
        except Exception as error:  # The client passes on its HTTP library's errors, which differ between releases.
            status, cause = getattr(getattr(error, "response", None), "status_code", None), first_line(error)
            if _is_disk_fault(error):
                raise ShipsightError(f"can't write {constants.HF_HUB_CACHE}: {cause}") from None
        if status not in _BUSY_STATUSES or pause is None:
            break
        announce(f"The hub is busy (status {status}). Trying again in {pause} s.")
        time.sleep(pause)
    addresses = (f"https://huggingface.co/{repository}/resolve/{revision or 'main'}/{name}" for name in files)
    raise ShipsightError(
        f"{repository} is not on this machine and could not be downloaded ({f'status {status}' if status else cause}); "
        f"fetch {', '.join(addresses)} elsewhere and pass {'them' if files[1:] else 'it'} with {option}"
    )


def _is_disk_fault(error: Exception) -> bool:
    # The client's native downloader gives the system's error only as text.
    native = re.search(r"\(os error (\d+)\)", str(error))
    return (int(native[1]) if native else getattr(error, "errno", None)) in _DISK_FAULTS
