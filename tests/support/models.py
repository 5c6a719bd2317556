"""Downloads and converts the default models into the directory given as the only argument."""

import sys
from pathlib import Path

from recalld.actors.inference.local.cross_encoder import CrossEncoder
from recalld.actors.inference.local.embedder import LocalEmbedder
from recalld.actors.inference.local.update_model import load_update_model
from recalld.models.config import Config

if __name__ == "__main__":
    config = Config()
    LocalEmbedder(config.embedding_model, Path(sys.argv[1]))
    for model_name in (config.rerank_model, config.entailment_model):
        CrossEncoder(model_name, Path(sys.argv[1]))
    load_update_model(config.entailment_model, Path(sys.argv[1]))
