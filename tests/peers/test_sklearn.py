"""Models from skl2onnx give what scikit-learn does, and train."""

import numpy as np
import onnxruntime
import pytest
from skl2onnx import to_onnx
from sklearn import linear_model, neural_network, preprocessing, svm
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import gradwire

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

X = np.random.default_rng(0).standard_normal((60, 4), dtype=np.float32)
NUMBERS = X @ np.float32([1, -2, 0, 3]) + 1
CLASSES = X[:, :3].argmax(axis=1)
SMALL = {"hidden_layer_sizes": (5, 3), "max_iter": 20, "random_state": 0}


def upload(client, estimator, x=X):
    return client.put("m", to_onnx(estimator, x[:1]))


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, np.reshape(expected, actual.shape), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("targets", [NUMBERS, np.stack([NUMBERS, X[:, 0]], axis=1)])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LinearRegression(),
        make_pipeline(preprocessing.StandardScaler(), linear_model.Ridge()),
        make_pipeline(PCA(3), linear_model.Lasso(0.1)),
        neural_network.MLPRegressor(**SMALL),
    ],
    ids=str,
)
def test_regressors(client, estimator, targets, dtype):
    x = X.astype(dtype)
    upload(client, estimator.fit(x, targets), x)
    (result,) = client.evaluate("m", {"X": x}).values()
    assert_close(result, estimator.predict(x))


@pytest.mark.parametrize("labels", [CLASSES * 3 + 1, np.minimum(CLASSES, 1)], ids=["3", "2"])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LogisticRegression(),
        linear_model.SGDClassifier("log_loss", random_state=0),
        linear_model.RidgeClassifier(),
        svm.LinearSVC(),
        make_pipeline(preprocessing.MinMaxScaler(), neural_network.MLPClassifier(**SMALL)),
    ],
    ids=str,
)
def test_classifiers(client, estimator, labels):
    upload(client, estimator.fit(X, labels))
    predicted, probabilities = client.evaluate("m", {"X": X}).values()
    np.testing.assert_array_equal(predicted, estimator.predict(X))
    if hasattr(estimator, "predict_proba"):
        assert_close(probabilities, estimator.predict_proba(X))


@pytest.mark.parametrize(
    "transformer",
    [
        preprocessing.RobustScaler(),
        preprocessing.MaxAbsScaler(),
        preprocessing.Normalizer("l1"),
        preprocessing.Normalizer("l2"),
        preprocessing.Binarizer(threshold=0.5),
        preprocessing.PolynomialFeatures(),
        SimpleImputer(),
        make_column_transformer((preprocessing.StandardScaler(), [0, 2]), ("passthrough", [3])),
    ],
    ids=str,
)
def test_preprocessing(client, transformer):
    x = np.where(X > 1, np.nan, X) if isinstance(transformer, SimpleImputer) else X
    upload(client, transformer.fit(x))
    (result,) = client.evaluate("m", {"X": x}).values()
    assert_close(result, transformer.transform(x))


def test_only_the_layers_of_an_mlp_train(client):
    estimator = neural_network.MLPClassifier(**SMALL).fit(X, np.minimum(CLASSES, 1))
    weights = upload(client, estimator).weights.values()
    sizes = [np.prod(weight.shape) for weight in weights if weight.trainable]
    assert sorted(sizes) == sorted(each.size for each in estimator.coefs_ + estimator.intercepts_)


def test_a_linear_classifier_learns_new_labels_and_exports(client, tmp_path):
    estimator = make_pipeline(preprocessing.StandardScaler(), linear_model.LogisticRegression())
    weights = upload(client, estimator.fit(X, CLASSES)).weights
    trainable = {name for name, weight in weights.items() if weight.trainable}
    assert trainable == {"label.coefficients", "label.intercepts"}

    new = (CLASSES + 1) % 3
    loss = gradwire.CrossEntropy("label.logits", "new")
    client.train("m", {"X": X, "new": new}, loss=loss, optimizer=gradwire.Adam(0.3), epochs=300)
    session = onnxruntime.InferenceSession(client.export("m", tmp_path / "m.onnx").path)
    predicted, probabilities = session.run(None, {"X": X})
    np.testing.assert_array_equal(predicted, new)
    expected = [list(row.values()) for row in probabilities]
    assert_close(client.evaluate("m", {"X": X})["output_probability"], expected)
