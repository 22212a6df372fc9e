"""The row for merging an adapter, against peft."""

import sys

from bench import inputs
from bench.rows import proving, row
from bench.timing import Command
from bench.track import Track
from interop import upstream

LOAD = """
import sys, peft, transformers
base = transformers.AutoModelForCausalLM.from_pretrained(sys.argv[1], dtype="auto")
"""
CREATE = """
config = peft.LoraConfig(r=16, lora_alpha=32, target_modules="all-linear", init_lora_weights=False)
peft.get_peft_model(base, config).save_pretrained(sys.argv[2])
"""
MERGE = "peft.PeftModel.from_pretrained(base, sys.argv[2]).merge_and_unload().save_pretrained(sys.argv[3])"


def with_peft(program: str) -> Command:
    return ["env", f"PYTHONPATH={upstream.CACHE / 'python/peft'}", sys.executable, "-c", LOAD + program]


@row
def merge_adapter(track: Track) -> bool:
    """export of a 1 GB BF16 Llama with a rank-16 all-linear adapter, against peft's load, merge and save"""
    base, adapter = inputs.llama_safetensors(track.folder, track.size(1)), track.folder / "adapter"
    upstream.run(*with_peft(CREATE), base, adapter)
    output = track.output / "merged"
    return track.compare(
        base,
        ours=proving("export", base, "--adapter", adapter, "--to", "safetensors", "-o", output),
        peer=[*with_peft(MERGE), base, adapter, output],
        peer_name="peft",
        at_most=1 / 5,
    )
