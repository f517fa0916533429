import pickle
import re

import pytest

import microgrift as mg


class UserValue(mg.Value):
    pass


@pytest.mark.parametrize("instance", [mg.Value([1.0]), mg.Parameter(1.0), mg.MLP(2, [2, 1])])
def test_pickle_names_only_subpackages(instance):
    pickled = pickle.dumps(instance, protocol=0)  # the text protocol
    module_names = re.findall(rb"microgrift[\w.]*", pickled)
    assert max(name.count(b".") for name in module_names) == 1
    assert type(pickle.loads(pickled)) is type(instance)


def test_pickle_preserves_a_user_subclass():
    actual = pickle.loads(pickle.dumps(UserValue(2.0)))
    assert (type(actual), actual.data) == (UserValue, 2)
