"""The HTTP side of `run`. Each process answers for its own shards, and asks its peers for the rest."""
