"""The columns of each kind of input, and the headings that they go by."""

import re
import unicodedata
from dataclasses import dataclass

from hpe.schemas.errors import InputError

CURRENCIES = "usd|eur|gbp|cad|aud|nzd|chf|sek|nok|dkk|pln|jpy|inr|brl|mxn|zar"
_UNIT = re.compile(f"(in)?(s|secs?|seconds|{CURRENCIES})$")


def plain(heading: str) -> str:
    """Reduce a heading or a coded value to its letters and digits."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", heading).casefold())


@dataclass(frozen=True)
class Layout:
    kind: str
    setting: str
    required: tuple[str, ...]
    synonyms: dict[str, str]
    """For each column, its other headings, separated by spaces. A bar precedes worse ones."""

    @property
    def hint(self) -> str:
        return f", or map it under [inputs.{self.setting}] in the settings" if self.setting else ""

    def mapped(self, mapping: dict[str, str]) -> dict[str, str]:
        """Return the user's mapping, from plain heading to column."""
        unknown = sorted(mapping.keys() - self.synonyms.keys())
        if unknown:
            raise InputError(
                f"inputs.{self.setting} names {', '.join(unknown)}, which {self.kind} does not "
                f"have. Its columns are: {', '.join(self.synonyms)}."
            )
        return {plain(heading): name for name, heading in mapping.items()}

    def candidates(self, headings: list[str], mapping: dict[str, str]) -> dict[str, list[int]]:
        """Return where each column may be: by the mapping, its own name, or else a synonym."""
        mapped = self.mapped(mapping)
        by_plain_name = {plain(name): name for name in self.synonyms}
        others: list[dict[str, str]] = [{}, {}, {}]
        for column, ranks in self.synonyms.items():
            for known, words in zip(others, ranks.split("|"), strict=False):
                known |= dict.fromkeys(words.split(), column)
        found: dict[str, list[int]] = {}
        taken: set[int] = set()
        for names in (mapped, by_plain_name, *others):
            new: dict[str, list[int]] = {}
            for index, heading in enumerate(headings):
                word = plain(heading)
                name = names.get(word) or names.get(_UNIT.sub("", word))
                if name and name not in found and index not in taken:
                    new.setdefault(name, []).append(index)
                    taken.add(index)
            found |= new
        return found


_RECORDING = "recording videoid recordingname"
_SESSION = "session sitting sittingid"
_HOUSEHOLD = "household home homeid hh hhid"
_CHANNEL = "station network channelid channelname stationid callsign"
_ZONE = "tz zone"

MANIFEST = Layout(
    "a manifest",
    "manifest_columns",
    ("path",),
    {
        "path": "file filename filepath video videofile videopath url uri",
        "recording_id": _RECORDING,
        "session_id": _SESSION,
        "household_id": _HOUSEHOLD,
        "start_time": "start started startedat startdatetime recordingstart datetime "
        "timestamp time",
        "date": "startdate recordingdate",
        "timezone": _ZONE,
        "channel": _CHANNEL,
        "clock_offset_s": "clockoffset",
        "weight": "householdweight panelweight",
        "rotation_deg": "camerarotation rotate",
        "frame_rate": "fps",
        "camera_above_m": "cameraabove",
        "camera_right_m": "cameraright",
        "ignore": "ignorezones",
    },
)

AD_LOG = Layout(
    "an ad log",
    "ad_columns",
    ("ad_id", "start"),
    {
        "ad_id": "ad isci iscicode adidisci isciadid adcode creativeid creativecode clocknumber "
        "clockno copyid materialid | mediaid | housenumber houseid",
        "start": "actualstarttime | starttime startdatetime spotstart spotstarttime "
        "spotstartdatetime adstart airtime airdatetime airedat actualtime datetime timestamp time "
        "offset startoffset timecode starttimecode tcin txtime transmissiontime",
        "date": "actualstartdate | airdate startdate spotdate broadcastdate logdate txdate "
        "transmissiondate dateaired dateofbroadcast dateoftransmission playoutdate",
        "duration": "actualduration | length len dur spotlength adlength spotduration adduration "
        "frames durationframes lengthframes durationinframes lengthinframes",
        "end": "endtime enddatetime spotend spotendtime spotenddatetime adend stop endoffset tcout "
        "endtimecode",
        "timezone": _ZONE,
        "fps": "framerate",
        "recording_id": _RECORDING,
        "session_id": _SESSION,
        "household_id": _HOUSEHOLD,
        "channel": _CHANNEL,
        "status": "aired airstatus spotstatus airedstatus",
        "type": "eventtype rowtype itemtype contenttype event",
        "name": "adname title adtitle creativename spottitle",
        "brand": "advertiser brandname",
        "campaign": "campaignname",
        "programme": "program programmename programname programmetitle programtitle show showname",
        "daypart": "",
        "position": "positioninbreak posinbreak pib breakposition podposition positioninpod pos",
        "break_size": "spotsinbreak adsinbreak podsize",
        "cost": "spend price spotcost",
        "currency": "ccy currencycode",
        "impressions": "imps impacts",
    },
)

TUNING_LOG = Layout(
    "a tuning log",
    "tuning_columns",
    ("household_id", "channel", "from", "to"),
    {
        "household_id": _HOUSEHOLD,
        "channel": _CHANNEL,
        "from": "start starttime tunein",
        "to": "end endtime until tuneout",
        "date": "",
        "timezone": _ZONE,
        "delay": "lag timeshift",
    },
)

CODED_SECONDS = Layout(
    "a table of coded seconds",
    "truth_columns",
    ("recording_id", "seat", "state"),
    {
        "recording_id": _RECORDING,
        "second": "",
        "start": "from",
        "end": "to",
        "seat": "person viewer",
        "x": "",
        "y": "",
        "state": "",
        "ad_id": "ad",
    },
)

PICTURES = Layout(
    "a table of pictures",
    "",
    ("file",),
    {"file": "path filename image", "yaw_deg": "yaw", "pitch_deg": "pitch", "roll_deg": "roll"}
    | {"x": "left", "y": "top", "w": "width", "h": "height"},
)
