# Shown under any table with a graph of that name.
Cora: Sen et al. 2008
CiteSeer: Sen et al. 2008
PubMed: Namata et al. 2012
DBLP: Pan et al. 2016
Chameleon: Rozemberczki et al. 2021
Cornell: CMU WebKB
Texas: CMU WebKB
Wisconsin: CMU WebKB
PROTEINS: Morris et al. 2020
ENZYMES: Morris et al. 2020
COX2: Morris et al. 2020
BZR: Morris et al. 2020
arxiv2023: Huang et al. 2023
github_devs: Rozemberczki et al. 2021
wordnet: Princeton WordNet 3.0
tolokers: Likhobaba et al. 2023 and Platonov et al. 2023
acm_hetero: Wang et al. 2021
imdb_hetero: IMDB 5000 and Fu et al. 2020
freebase_hetero: Wang et al. 2021
telegram: Bovet and Grindrod 2020
airports_usa: Ribeiro et al. 2017
chameleon_directed: Rozemberczki et al. 2021 and Platonov et al. 2023
