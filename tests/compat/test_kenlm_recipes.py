"""The KenLM commands of well-known recipes, run through the folder of stand-ins and through KenLM."""

import os
import subprocess

import pytest

import statnlp
from statnlp.compat._stand_in import write_launchers

pytestmark = pytest.mark.filterwarnings("ignore::statnlp.StatNLPWarning")
RECIPES = {
    # The n-gram stage of asr.sh. Each line starts with an utterance's id.
    "ESPnet": """
        sed 's/^/utterance /' text | cut -d ' ' -f 2- | lmplz -S "20%" --discount_fallback -o 3 - > 3gram.arpa
        build_binary -s 3gram.arpa result""",
    # generate_lm.py, which keeps the commonest words
    "DeepSpeech": """
        gzip -k text
        lmplz --order 4 --temp_prefix . --memory 2% --text text.gz --arpa lm.arpa \\
            --prune 0 0 1 --discount_fallback
        filter single model:lm.arpa kept.arpa < words
        build_binary -a 255 -q 8 -v trie kept.arpa result""",
    # Its earlier instructions, in which -T takes -s for its value
    "DeepSpeech 0.4": """
        lmplz --text text --arpa words.arpa --o 3 -S 2%
        build_binary -T -s words.arpa result""",
    # KenLMplzJob and CreateBinaryLMJob, which write Python's False as it is
    "i6_core": """
        zcat -f text | lmplz -o 3 --interpolate_unigrams False -S 1G -T . --prune 0 0 1 \\
            --limit_vocab_file words | gzip > lm.gz
        build_binary lm.gz result""",
}


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipe(peer, sentences, tmp_path, recipe):
    real = os.path.dirname(peer("lmplz"))
    write_launchers(tmp_path / "tools", ["lmplz", "filter", "build_binary"])
    scores = []
    for name, tools in {"ours": tmp_path / "tools", "theirs": real}.items():
        (folder := tmp_path / name).mkdir()
        (folder / "text").write_text("\n".join([*sentences(1500, 2000), "finis\n"]))
        (folder / "words").write_text("\n".join(f"w{rank}" for rank in range(300)))
        settings = os.environ | {"PATH": f"{tools}{os.pathsep}{os.environ['PATH']}"}
        script = ["bash", "-eo", "pipefail", "-c", RECIPES[recipe]]
        subprocess.run(script, cwd=folder, env=settings, check=True, capture_output=True)
        scores.append(statnlp.load(folder / "result").score_batch(sentences(50, 2000, seed=1)))
    assert scores[0] == pytest.approx(scores[1], rel=1e-3 if "-q" in RECIPES[recipe] else 1e-5)
