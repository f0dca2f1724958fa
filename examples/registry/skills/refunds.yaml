name: refunds
description: refund money return receipt charged exchange voucher
source: Returns policy, 2024 edition
facts: {return: 14 days, receipt: order number, voucher: 6 months}
