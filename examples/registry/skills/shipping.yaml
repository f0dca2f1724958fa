name: shipping
description: shipping parcel delivery courier tracking customs express label
source: Carrier contract, 2024 edition
facts: {express: next day, customs: the buyer, label: prepaid, receipt: in the parcel}
