"""The model families, each a subpackage that implements the protocol in `base`.

`knn` imports only `base`, and `kriging` adds `knn`. `glm`, `partial_linear` and `auto` build on
those three and do not import one another. `neighbors_spec` dispatches among all but `glm`.
"""
