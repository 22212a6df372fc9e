"""The row for the origin check."""

import hashlib
import time

from bench import inputs
from bench.rows import proving, row
from bench.track import Track
from interop import packtool


@row
def import_origin(track: Track) -> bool:
    """import of a 1 GB BF16 Llama with a --local-dir record, against openssl sha256 of its weights"""
    pack = inputs.llama_safetensors(track.folder, track.size(1))
    weights = pack / "model.safetensors"
    with weights.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    records = pack / ".cache/huggingface/download"
    records.mkdir(parents=True)
    (records / f"{weights.name}.metadata").write_text(f"{'0' * 40}\n{digest}\n{time.time()}\n")
    if packtool.run("verify", pack)["origin"]["status"] != "matched":
        raise SystemExit("the record was not used, so the row would time an import without the check")
    return track.compare(
        pack,
        ours=proving("import", pack, "-o", track.output / "model.pack"),
        peer=["openssl", "sha256", weights],
        at_most=1.1,
    )
