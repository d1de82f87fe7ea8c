"""The published methods, one module each, assembled from `learning`. Each has `run(data, study)`."""

STUDIES = ("ddos-transformer", "decontamination", "swarm", "patch-rnn", "page-word2vec")
