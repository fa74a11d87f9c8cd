import pytest

from cliptell.text.encoding import encoding_of, to_text

RUSSIAN = "Завтра утром мы поедем на вокзал.\nНе забудь взять билеты и паспорт."  # noqa: RUF001
POLISH = "Jutro rano pojedziemy na dworzec, żeby zdążyć.\nProszę, weź książkę i parasol."
JAPANESE = "明日の朝、駅に行きます。\n切符を忘れないでください。"
SAID = [
    ("Café", "cp1252"),
    ("Привет", "cp1251"),
    *((RUSSIAN, name) for name in ("cp1251", "koi8-r", "cp866", "utf-16", "utf-16-le")),
    *((POLISH, name) for name in ("cp1250", "iso8859-2", "utf-8-sig", "utf-32")),
    *((JAPANESE, name) for name in ("shift_jis", "euc_jp")),
    ("¿Mañana iremos a la estación con el niño?\n¡Sí! Después tomaré un café.", "cp1252"),
    ("Amanhã vamos à estação.\nNão te esqueças do bilhete.", "cp1252"),
    ("Zítra ráno pojedeme na nádraží.\nNezapomeň si vzít jízdenky.", "cp1250"),
    ("Αύριο το πρωί θα πάμε στον σταθμό.\nΜην ξεχάσεις τα εισιτήρια.", "cp1253"),  # noqa: RUF001
    ("Yarın sabah istasyona gideceğiz.\nBiletleri almayı unutma, şimdi çık.", "cp1254"),  # noqa: RUF001
    ("מחר בבוקר ניסע לתחנת הרכבת.\nאל תשכח לקחת את הכרטיסים.", "cp1255"),
    ("سنذهب إلى المحطة صباح الغد.\nلا تنس التذاكر وجواز السفر.", "cp1256"),  # noqa: RUF001
    ("พรุ่งนี้เช้าเราจะไปสถานีรถไฟ\nอย่าลืมตั๋วและหนังสือเดินทาง", "cp874"),
    ("明天早上我们去火车站。\n别忘了带车票和护照。", "gbk"),
    ("明天早上我們去火車站。\n別忘了帶車票和護照。", "big5"),
    ("내일 아침에 기차역에 갑니다.\n표와 여권을 잊지 마세요.", "euc_kr"),
]


@pytest.mark.parametrize(("said", "encoding"), SAID, ids=[encoding for _, encoding in SAID])
def test_two_subtitles_are_enough_to_tell_the_encoding(said, encoding):
    text = "".join(f"1\n00:00:01,000 --> 00:00:03,000\n{line}\n\n" for line in said.splitlines())
    assert to_text(text.encode(encoding)) == text


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_one_accent_at_the_end_of_a_long_file_counts(encoding):
    text = "A man is walking in the park.\n" * 20_000 + "He drinks a café au lait.\n"
    assert to_text(text.encode(encoding)) == text


@pytest.mark.parametrize("data", [b"", b"a", b"A dog runs.\n"])
def test_ascii_is_utf_8_so_that_any_word_can_be_added(data):
    assert encoding_of(data) == "utf-8"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_damaged_text_is_refused(encoding):
    with pytest.raises(ValueError, match=r"damaged or incomplete UTF-(8|16) text"):
        to_text(JAPANESE.encode(encoding)[:-1])
