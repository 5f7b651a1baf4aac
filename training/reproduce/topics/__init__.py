"""Topic corpora and keyword lists in; the tables of Takanobu et al. (2018) and of our method out."""
