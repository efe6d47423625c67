"""The HTTP side of `run`. Each process answers for its own streams, and asks its peers for the rest."""
