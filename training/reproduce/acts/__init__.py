"""Act-labelled corpora in; the tables of Tran et al. (2017) and of our presets out."""
