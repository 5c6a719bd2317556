import json
import shutil
import subprocess
import sys

import numpy as np
import onnx
import onnxruntime
import pytest
from safetensors.numpy import load_file, save_file

from recalld.actors.inference.errors import ModelError
from recalld.actors.inference.local.cross_encoder import CrossEncoder
from recalld.actors.inference.local.embedder import LocalEmbedder, get_prefixes
from recalld.actors.inference.local.hub import resolve_model_files
from recalld.actors.inference.vectors import normalize_rows
from recalld.models.config import Config
from tests.actors.inference.reference import ReferenceModel

PAIRS = [
    ("Who looks after the bees?", "Oda keeps bees behind the barn."),
    ("The kiln is hot", "The kiln has gone cold"),
    ("Pim rows on Sundays", "Ravi bakes rye bread for the market"),
]
TEXT = "Oda keeps bees behind the barn."


@pytest.mark.parametrize("model", [Config().rerank_model, Config().entailment_model])
def test_exported_classifier_matches_float32(cache_directory, model):
    exported, reference = (
        CrossEncoder(model, cache_directory / "models"),
        ReferenceModel(resolve_model_files(model)),
    )
    expected = [reference.compute_logits(exported._transformer.encode(pair)) for pair in PAIRS]
    assert np.abs(exported.compute_logits(PAIRS) - expected).max() < 0.4


def test_fused_embedder_matches_the_published_graph(embedder):
    published = onnxruntime.InferenceSession(resolve_model_files(Config().embedding_model).weights)
    transformer = embedder._transformer
    assert sum(node.op_type == "QAttention" for node in onnx.load(transformer._graph_path).graph.node) == 6
    for texts in ([""], [TEXT], [TEXT * 25], ["Der Zug fährt um 9 Uhr. 火车"], ["red kiln", "cold kiln"]):
        batch = [transformer.encode(text) for text in texts]
        ids = np.array([item.ids for item in batch])
        feed = {"input_ids": ids, "token_type_ids": 0 * ids, "attention_mask": np.ones_like(ids)}
        expected = normalize_rows(published.run(None, feed)[0].mean(axis=1))
        assert (embedder.embed_batch(batch) * expected).sum(axis=1).min() > 0.995


def test_truncation_shortens_the_passage_and_not_the_query(reranker):
    filler = " The report covers sales in the north." * 5000
    relevant, irrelevant = reranker.score_relevance("Who keeps bees?", [TEXT + filler, filler])
    assert relevant > irrelevant + 5


def test_wrong_model_type_is_rejected(cache_directory, reranker):
    with pytest.raises(ModelError, match="no classifier"):
        CrossEncoder(Config().embedding_model, cache_directory / "models")
    with pytest.raises(ModelError, match="not an embedder"):
        LocalEmbedder(Config().rerank_model, cache_directory / "models")
    with pytest.raises(ModelError, match="does not have the labels"):
        reranker.predict_entailment(PAIRS)


@pytest.fixture
def model_directory(tmp_path):
    """A real BERT of one layer, as safetensors."""
    source = resolve_model_files(Config().rerank_model)
    shutil.copy(source.directory / "tokenizer.json", tmp_path)
    config = source.read_json("config.json") | {"num_hidden_layers": 1}
    (tmp_path / "config.json").write_text(json.dumps(config))
    weights = {k: w for k, w in load_file(source.weights).items() if "embeddings" in k or "layer.0" in k}
    save_file(weights, tmp_path / "model.safetensors")
    return tmp_path


def add_modules(model_directory, **modules):
    entries = [
        {"path": module_type, "type": f"sentence_transformers.models.{module_type}"}
        for module_type in modules
    ]
    (model_directory / "modules.json").write_text(json.dumps(entries))
    for module_type, config in modules.items():
        (model_directory / module_type).mkdir(exist_ok=True)
        (model_directory / module_type / "config.json").write_text(json.dumps(config))


def test_local_model_uses_its_own_pooling_and_prompts(model_directory, cache_directory):
    prompts = {"prompts": {"query": "ask: ", "document": "note: "}}
    (model_directory / "config_sentence_transformers.json").write_text(json.dumps(prompts))
    poolings = {
        "cls_token": lambda x: x[0],
        "mean_tokens": lambda x: x.mean(0),
        "max_tokens": lambda x: x.max(0),
    }
    reference, model_ids = ReferenceModel(resolve_model_files(str(model_directory))), set()
    for mode, pool in poolings.items():
        add_modules(model_directory, Pooling={f"pooling_mode_{name}": name == mode for name in poolings})
        embedder = LocalEmbedder(str(model_directory), cache_directory / "models")
        model_ids.add(embedder.model_id)
        for prefix, vector in (("ask: ", embedder.embed_query(TEXT)), ("note: ", embedder.embed([TEXT])[0])):
            assert (
                vector
                @ normalize_rows(
                    pool(reference.compute_hidden_states(embedder._transformer.encode(prefix + TEXT)))
                )
                > 0.998
            )
    assert len(model_ids) == 3


def test_dense_module_is_applied(model_directory, cache_directory):
    plain = LocalEmbedder(str(model_directory), cache_directory / "models").embed_query(TEXT)
    add_modules(model_directory, Dense={"activation_function": "torch.nn.modules.linear.Identity"})
    save_file(
        {"linear.weight": np.eye(16, 384, dtype=np.float32)}, model_directory / "Dense" / "model.safetensors"
    )
    assert (
        LocalEmbedder(str(model_directory), cache_directory / "models").embed_query(TEXT)
        @ normalize_rows(plain[:16])
        > 0.9999
    )


def test_corrupt_graph_is_exported_again(model_directory):
    before = LocalEmbedder(str(model_directory), model_directory / "cache").embed_query(TEXT)
    next(model_directory.glob("cache/*/graph.weights")).write_bytes(b"truncated")
    assert LocalEmbedder(str(model_directory), model_directory / "cache").embed_query(TEXT) @ before > 0.9999


@pytest.mark.parametrize(
    ("model", "expected"),
    [
        ("intfloat/e5-small-v2", ("query: ", "passage: ")),
        ("/models/multilingual-e5-base/", ("query: ", "passage: ")),
        ("/models/e5/the5th-minilm", ("", "")),
    ],
)
def test_e5_prefixes_are_selected_by_model_name(model, expected):
    assert get_prefixes(model, {}) == expected


def test_special_tokens_in_a_text_are_literal(embedder):
    assert embedder._transformer.encode("one [SEP] two").ids.count(102) == 1


def test_cached_model_loads_without_the_network(embedder, tmp_path):
    program = f"""
import pathlib, sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and print(event))
from recalld.actors.inference.actor import LocalEmbedder
LocalEmbedder({Config().embedding_model!r}, pathlib.Path({str(tmp_path)!r}))
print(sorted({{"httpx", "onnx", "huggingface_hub.file_download"}} & sys.modules.keys()))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "[]\n"


def test_download_reports_progress_and_is_cached(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
    reports = []
    files = resolve_model_files(Config().embedding_model, lambda *report: reports.append(report))
    assert reports[-1] == (files.weights.stat().st_size,) * 2
    reports.clear()
    assert resolve_model_files(Config().embedding_model, lambda *report: reports.append(report)) == files
    assert not reports


def test_multithreaded_embedding_equals_single_threaded(embedder):
    assert (embedder.embed_query(TEXT, multithreaded=True) == embedder.embed_query(TEXT)).all()
