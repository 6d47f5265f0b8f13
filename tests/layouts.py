"""Draws frames into the databases' folder layouts, from their real sheets, which pandas reads here."""

import os
import shutil
import zlib

import pandas as pd

from helpers import texture, write_image


def draw(folder, pattern, numbers):
    """Every frame is a link to one small picture. Only the named frames are drawn."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / pattern.format(number) for number in sorted({int(n) for n in numbers})]
    write_image(files[0], texture(24, 20, seed=zlib.crc32("/".join(folder.parts[-4:]).encode())))
    for file in files[1:]:
        if not file.exists():
            os.link(files[0], file)


def three(onset, apex, offset):
    return [
        n
        for n in (onset, apex, offset)
        if str(n).replace(".", "").isdigit() and onset <= float(n) <= max(offset, onset + 99)
    ]


def sheet(real_data, name, root, **options):
    root.mkdir(parents=True, exist_ok=True)
    return pd.read_excel(shutil.copy(real_data / "annotations" / name, root), **options)


def casme2(real_data, root, year=20140508):
    for row in sheet(real_data, f"CASME2-coding-{year}.xlsx", root).itertuples():
        folder = root / "Cropped" / f"sub{int(row.Subject):02}" / row.Filename
        draw(folder, "reg_img{}.jpg", three(row.OnsetFrame, row.ApexFrame, row.OffsetFrame))
    return root


def samm(real_data, root):
    for _, name, _, onset, apex, offset, *_ in sheet(
        real_data, "SAMM_Micro_FACS_Codes_v2.xlsx", root, header=13
    ).to_numpy():
        draw(root / "SAMM" / name[:3] / name, name[:3] + "_{:05}.jpg", three(onset, apex, offset))
    return root


def smic(real_data, root):
    listed = pd.read_csv(real_data / "megc2019-flow" / "combined_3class_gt.csv", header=None, dtype=str)
    for _, subject, clip, label in listed[listed[0] == "smic"].to_numpy():
        emotion, short = ("negative", "positive", "surprise")[int(label)], f"s{int(subject[1:])}"
        folder = root / "SMIC_all_cropped" / "HS" / short / "micro" / emotion / clip.replace(subject, short)
        draw(folder, "reg_image{}.bmp", range(98, 102))
    draw(root / "SMIC_all_cropped" / "HS" / "s1" / "non_micro" / "s1_ne_99", "reg_image{}.bmp", range(3))
    draw(root / "SMIC_all_cropped" / "NIR" / "s11" / "micro" / "positive" / "s11_po_01", "reg_image{}.bmp", range(3))
    return root


def smic_e(real_data, root):
    for row in sheet(real_data, "SMIC-HS-E_annotation.xlsx", root).itertuples():
        numbers = [row.FirstF, row.OnsetF, row.OffsetF, row.LastF]
        draw(root / "SMIC-HS-E" / f"s{row.Subject:02}" / row.Filename, "image{:06}.jpg", numbers)
    return root


def casme_sq(real_data, root):
    rows, people, films = sheet(
        real_data, "CASME_sq_code_final.xlsx", root, header=None, sheet_name=None, dtype=str
    ).values()
    number, code = dict(zip(people[2], people[0], strict=True)), dict(zip(films[1], films[0], strict=True))
    for subject, name, *frames in rows.iloc[:, :5].to_numpy():
        video = f"{number[subject]}_{code[name.split('_')[0]].zfill(4)}title"
        draw(root / "rawpic" / f"s{number[subject]}" / video, "img{:03}.jpg", [n for n in frames if n != "0"])
    draw(root / "rawpic" / "s40" / "40_0999quiet", "img{:03}.jpg", range(1, 4))
    return root


def samm_long(real_data, root):
    for _, name, _, *frames in (
        sheet(real_data, "SAMM_LongVideos_V2_Release.xlsx", root, header=9).iloc[:, :6].to_numpy()
    ):
        video = name.rpartition("_")[0]
        draw(root / "SAMM_longvideos" / video, video + "_{:04}.jpg", [round(n) for n in frames if n > 0])
    return root


def casme3(real_data, root, per_clip):
    for subject, video, *frames in (
        sheet(real_data, "cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx", root).iloc[:, :5].to_numpy()
    ):
        own = root / "frame" / f"{subject}_{video}_{frames[0]}"
        draw(own if per_clip else root / "part_A" / subject / video.lower() / "color", "{}.jpg", frames)
    return root


def mmew(real_data, root):
    root.mkdir(parents=True)
    table = pd.read_csv(shutil.copy(real_data / "annotations" / "MMEW_Micro_Exp_delete_others.DERIVED.csv", root))
    for _, name, onset, apex, offset, _, emotion, *_ in table.to_numpy():
        draw(root / "Micro_Expression" / emotion / name, "{}.jpg", (onset, apex, offset))
    draw(root / "Macro_Expression" / "happiness" / "S01-01-001", "{}.jpg", (1, 2))
    return root


def casme3_numbered(real_data, root):
    """A folder for each clip: a, a2, a3 and so on. Returns them in the order of the sheet."""
    table = sheet(real_data, "cas(me)3_part_A_ME_label_JpgIndex_v2.xlsx", root)
    videos = table["Filename"].str.lower()
    counts = table.groupby(["Subject", videos]).cumcount() + 1
    folders = []
    for subject, video, count, frames in zip(
        table["Subject"], videos, counts, table.iloc[:, 2:5].to_numpy(int), strict=True
    ):
        folders.append(root / "ME" / subject / f"{video}{count if count > 1 else ''}" / "color")
        onset, apex, offset = frames
        draw(folders[-1], "{}.jpg", (onset, offset) if onset < offset else (apex - 5, apex, apex + 5))
    return folders


def cd6me(real_data):
    return pd.read_csv(real_data / "annotations" / "cd6me.DERIVED.csv", dtype={"subject": str})


def four_dme(real_data, root):
    """No sheet of 4DME is at hand. This one has CD6ME's rows under the headings that the meb library reads."""
    headings = {"subject": "sub_ID", "material": "fold_name", "onset": "Onset", "apex": "Apex", "offset": "Offset"}
    headings |= {"AU": "AUs", "emotion": "Emotion", "AU7": "AU7"}
    table = cd6me(real_data).query("dataset == 'fourd'")[list(headings)].rename(columns=headings)
    for subject, clip, *frames in table.iloc[:, :5].to_numpy():
        draw(root / "gray_micro" / subject / clip, "Frame_{:09}.jpg", frames)
    table.to_csv(root / "labels.csv", index=False)
    return root


def casme3_c(real_data, root, per_clip):
    for subject, count, *frames in sheet(real_data, "CAS(ME)3_part_C_ME.xlsx", root).iloc[:, :4].to_numpy():
        draw(root / "part_C" / f"{subject:02}" / (str(count) * per_clip) / "color", "{}.jpg", frames)
    return root


def dfme(real_data, root):
    root.mkdir(parents=True, exist_ok=True)
    for part in ("train", "testA"):
        table = pd.read_csv(shutil.copy(real_data / "annotations" / f"dfme_{part}.DERIVED.csv", root))
        for row in table.itertuples():
            frames = (row.onset_frame, row.apex_frame, row.offset_frame)
            draw((root / row.onset_frame_path).parent, "{:05}.png", frames)
    return root
