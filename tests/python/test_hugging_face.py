"""Unchanged user code of Hugging Face's libraries, on a tiny model that is loaded from a folder."""

import pytest
import torch
import transformers
from sentence_transformers import SentenceTransformer

import torch_wick
from oracle import assert_same

pytestmark = pytest.mark.usefixtures("always")

TEXTS = ["the wick draws wax", "wax burns", "the flame draws air", "air burns the wick"]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = str(tmp_path_factory.mktemp("model"))
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *sorted({*" ".join(TEXTS).split()})]
    transformers.BertTokenizer({word: i for i, word in enumerate(words)}).save_pretrained(path)
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        initializer_range=0.3,
    )
    torch.manual_seed(0)
    transformers.BertForSequenceClassification(config).save_pretrained(path)
    return path


def assert_ran_on_device(model):
    assert {parameter.device.type for parameter in model.parameters()} == {"wick"}
    assert torch_wick.metrics()["kernel_launches"] > 0


def test_a_moved_model_changes_its_mode(folder):
    model = transformers.AutoModel.from_pretrained(folder).to("wick")
    assert model.train().training
    assert not model.eval().training


def test_other_unknown_devices_are_still_refused():
    kernels = pytest.importorskip("kernels")
    with pytest.raises(ValueError, match="Unsupported device type 'wax'"):
        kernels.kernelize(torch.nn.ReLU(), mode=kernels.Mode.TRAINING, device="wax")


@pytest.mark.parametrize("placement", ["device", "device_map"])
def test_pipeline(folder, placement):
    classify = transformers.pipeline("text-classification", folder, **{placement: "wick"})
    got = classify(TEXTS, batch_size=4)
    assert_ran_on_device(classify.model)
    want = transformers.pipeline("text-classification", folder, device="cpu")(TEXTS, batch_size=4)
    assert got == [{**answer, "score": pytest.approx(answer["score"], 1e-4)} for answer in want]


def test_sentence_transformers(folder):
    def encode(device):
        torch.manual_seed(0)
        model = SentenceTransformer(folder, device=device)
        return model, torch.from_numpy(model.encode(TEXTS, normalize_embeddings=True))

    model, got = encode("wick")
    assert_ran_on_device(model)
    assert_same(got, encode("cpu")[1])


def trainer(folder, output, adapt=lambda model: model, **settings):
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(TEXTS, padding=True)
    rows = [{"labels": i % 2} | {k: v[i] for k, v in tokens.items()} for i in range(len(TEXTS))]
    arguments = transformers.TrainingArguments(
        output,
        per_device_train_batch_size=4,
        max_steps=4,
        save_steps=2,
        learning_rate=1e-2,
        adam_epsilon=1e-3,  # Else rounding in a vanishing gradient becomes a whole step.
        disable_tqdm=True,
        **settings,
    )
    model = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    return transformers.Trainer(adapt(model), arguments, train_dataset=rows, eval_dataset=rows)


def test_trainer_trains_evaluates_and_resumes(folder, tmp_path):
    def run(name, checkpoint=None, **settings):
        running = trainer(folder, tmp_path / name, **settings)
        running.train(checkpoint)
        return running.model, running.evaluate()["eval_loss"]

    model, loss = run("wick")
    assert_ran_on_device(model)
    on_cpu, cpu_loss = run("cpu", use_cpu=True)
    assert on_cpu.device.type == "cpu"
    assert loss == pytest.approx(cpu_loss, 1e-4)
    # The keys' bias has no gradient but the rounding of activations, which are as large as a gain.
    gain = next(m.weight for m in on_cpu.modules() if isinstance(m, torch.nn.LayerNorm))
    assert_same(model.state_dict(), on_cpu.state_dict(), inputs=gain)
    resumed, _ = run("resumed", str(tmp_path / "wick" / "checkpoint-2"))
    assert_same(resumed.state_dict(), model.cpu().state_dict(), exact=True)


def test_trainer_resumes_a_lora_run(folder, tmp_path):
    import peft

    def run(name, checkpoint=None):
        lora = peft.LoraConfig(task_type="SEQ_CLS", r=2)
        running = trainer(folder, tmp_path / name, lambda model: peft.get_peft_model(model, lora))
        running.train(checkpoint)
        assert_ran_on_device(running.model)
        return running.model.cpu().state_dict()

    whole = run("whole")
    assert_same(run("resumed", str(tmp_path / "whole" / "checkpoint-2")), whole)


def test_trainer_in_bfloat16(folder, tmp_path):
    running, dtypes = trainer(folder, tmp_path, bf16=True, save_strategy="no"), set()
    running.model.classifier.register_forward_hook(lambda *call: dtypes.add(call[2].dtype))
    with torch_wick.options(numerics="exact"):
        loss = running.train().training_loss
    assert_ran_on_device(running.model)
    assert dtypes == {torch.bfloat16}
    on_cpu = trainer(folder, tmp_path, bf16=True, save_strategy="no", use_cpu=True)
    assert loss == pytest.approx(on_cpu.train().training_loss, 1e-2)
